// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

lw.scalar @x = 1 : i64
%i = arith.constant 0 : i64
// expected-error @+1 {{reads @x, which no lw.aux declares}}
%0 = lw.aux_load @x[%i] : (i64) -> f32

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{reads @t of rank 1, but the number of indices is 2}}
%0 = lw.aux_load @t[%i, %i] : (i64, i64) -> f32

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{of an 'f32' element must give f32, but gives 'i64'}}
%0 = lw.aux_load @t[%i] : (i64) -> i64

// -----

lw.aux @t : i64 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{of an 'i64' element must give i64, but gives 'i32'}}
%0 = lw.aux_load @t[%i] : (i64) -> i32

// -----

lw.aux @t : ui8 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{of an 'ui8' element must give i32 or i64, but gives 'i1'}}
%0 = lw.aux_load @t[%i] : (i64) -> i1

// -----

lw.aux @t : i1 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{of an 'i1' element must give i1, but gives 'i64'}}
%0 = lw.aux_load @t[%i] : (i64) -> i64

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{width must be a power of two, but is 3}}
%0 = lw.aux_load @t[%i] {width = 3 : i32} : (i64) -> f32

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{is contiguous, so it needs a width}}
%0 = lw.aux_load @t[%i] {kind = 2 : i32} : (i64) -> f32

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{needs one non_negative flag an index}}
%0 = lw.aux_load @t[%i] {non_negative = array<i1: true, true>} : (i64) -> f32

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{varies with "x", which is not a name of a mod}}
%0 = lw.aux_load @t[%i] {varies = ["x"]} : (i64) -> f32

// -----

lw.aux @t : f32 {shape = [#lw.extent<?>], offset = #lw.extent<0>}
%i = arith.constant 0 : i64
// expected-error @+1 {{reads @t, which no lw.scalar declares}}
%0 = lw.scalar_load @t : f32

// -----

lw.scalar @x = 1 : i64
%i = arith.constant 0 : i64
// expected-error @+1 {{gives 'f32', but @x is 'i64'}}
%0 = lw.scalar_load @x : f32
