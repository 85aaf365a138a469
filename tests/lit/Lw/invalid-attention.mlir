// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{dtype must be f16, bf16 or f32, but is 'f64'}}
lw.attention f64 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64}

// -----

// expected-error @+1 {{op head_dim must be a multiple of 8 from 8 to 512, but is 60}}
lw.attention bf16 bhsd attributes {head_dim = 60 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64}

// -----

// expected-error @+1 {{v_head_dim must be a multiple of 8 from 8 to 512, but is 520}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 520 : i32, scale = 1.0 : f64}

// -----

// expected-error @+1 {{scale must be finite in float32}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0e39 : f64}

// -----

// expected-error @+1 {{window_left must be from 0 to 536870912, but is -1}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64, window_left = -1 : i64}

// -----

// expected-error @+1 {{has window_left, but no mask}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64, window_left = 8 : i64}

// -----

// expected-error @+1 {{has bounds, but no mask}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} bounds {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

// expected-error @+1 {{mask region must take 8 arguments, but takes 1}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%q: i64):
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

// expected-error @+1 {{argument 8 of a score region must be 'f32', but is 'i64'}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: i64):
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

// expected-error @+1 {{bounds region must take 16 arguments, but takes 8}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %true = arith.constant true
  lw.yield %true : i1
} bounds {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // expected-error @+1 {{in a mask region must give ('i1'), but gives ('i64')}}
  lw.yield %q : i64
}

// -----

lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} score {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64, %score: f32):
  // expected-error @+1 {{in a score region must give ('f32'), but gives ('f32', 'f32')}}
  lw.yield %score, %score : f32, f32
}

// -----

lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // expected-error @+1 {{block with no terminator}}
  %true = arith.constant true
}

// -----

lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // expected-error @+1 {{'math.ctpop' op is not allowed in a mod}}
  %0 = math.ctpop %q : i64
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // expected-error @+1 {{gives 'f16', but a mod holds only i1, i32, i64, f32 and f64}}
  %0 = arith.sitofp %q : i64 to f16
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0 : f64} mask {
^bb0(%b: i64, %h: i64, %q: i64, %kv: i64, %q_len: i64, %kv_len: i64, %q_start: i64, %kv_start: i64):
  // expected-error @+1 {{symbol's parent must have the SymbolTable trait}}
  lw.scalar @x = 1 : i64
  %true = arith.constant true
  lw.yield %true : i1
}

// -----

%true = arith.constant true
// expected-error @+1 {{must end a mod}}
lw.yield %true : i1
