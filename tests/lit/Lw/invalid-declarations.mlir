// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{name "a.b" is not an identifier}}
lw.aux @a.b : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{name "out" is reserved: it is an argument of the op}}
lw.aux @out : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0}

// -----

// expected-error @+1 {{name "kv" is reserved: it is a built-in name of mods}}
lw.scalar @kv = 1 : i64
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0}

// -----

// expected-note @+1 {{see existing symbol definition here}}
lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
// expected-error @+1 {{redefinition of symbol named 't'}}
lw.scalar @t = 1 : i64

// -----

// expected-error @+1 {{element must be i1, ui8, i8, i16, i32, i64, f16, bf16, f32 or f64, but is 'f80'}}
lw.aux @t : f80 {shape = [#lw.extent<?>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{but is 'ui32'}}
lw.aux @t : ui32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{rank must be from 1 to 5, but is 0}}
lw.aux @t : f32 {shape = [], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{rank must be from 1 to 5, but is 6}}
lw.aux @t : f32 {shape = [#lw.extent<1>, #lw.extent<1>, #lw.extent<1>, #lw.extent<1>, #lw.extent<1>, #lw.extent<1>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{a size must be from 1 to 536870912, but is 0}}
lw.aux @t : f32 {shape = [#lw.extent<0>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{has more than 1099511627776 elements}}
lw.aux @t : f32 {shape = [#lw.extent<536870912>, #lw.extent<?*4096>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{has rank 1, but the number of strides is 0}}
lw.aux @t : f32 {shape = [#lw.extent<?>], strides = [], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{the factor of a stride must be from 1 to 1099511627776, but is 0}}
lw.aux @t : f32 {shape = [#lw.extent<?>], strides = [#lw.extent<?*0>], offset = #lw.extent<0>}

// -----

// expected-error @+1 {{the offset must be from 0 to 1099511627776, but is -1}}
lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<-1>}

// -----

// expected-error @+1 {{default must be finite}}
lw.scalar @x = 0x7F800000 : f32

// -----

// expected-error @+1 {{is one of too many; the limit is 16}}
lw.aux @t0 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t1 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t2 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t3 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t4 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t5 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t6 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t7 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t8 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t9 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t10 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t11 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t12 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t13 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t14 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t15 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
lw.aux @t16 : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
