// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{state_dtype must be f16, bf16, f32 or i16, but is 'i8'}}
lw.state_update f16 auto attributes {state_dtype = i8, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{a_dtype must be f16, bf16 or f32}}
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f64, dim = 1 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{dim must be from 1 to 65536, but is 0}}
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 0 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{dstate must be a multiple of 8 from 16 to 256, but is 8}}
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 8 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{philox_rounds must be from 1 to 64, but is -1}}
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = -1 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{algorithm vertical takes one token, but tokens is 2}}
lw.state_update f16 vertical attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 16 : i32, tokens = 2 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{step region must take 5 arguments, but takes 6}}
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32, %z: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// expected-error @+1 {{name "x" is reserved}}
lw.scalar @x = 1 : i64
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}

// -----

// Attention's names are free here.
lw.scalar @q = 1 : i64
lw.state_update f16 auto attributes {state_dtype = f32, weight_dtype = f32, a_dtype = f32, dim = 1 : i32, dstate = 16 : i32, tokens = 1 : i32, philox_rounds = 10 : i32} step {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %dt: f32):
  lw.yield %dt : f32
} gate {
^bb0(%b: i64, %t: i64, %h: i64, %d: i64, %y: f32, %z: f32):
  lw.yield %y : f32
}
