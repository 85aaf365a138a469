// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{page_size must be from 1 to 1048576, but is 0}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, page_size = 0 : i32}

// -----

// expected-error @+1 {{kv_dtype must be f8E4M3FN or absent, but is 'f16'}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, kv_dtype = f16}

// -----

// expected-error @+1 {{has no attribute "pagesize"}}
lw.attention bf16 bhsd attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, pagesize = 16 : i32}

// -----

// expected-error @+1 {{page_size must be from 1 to 1048576, but is 1048577}}
lw.append f16 bshd {head_dim = 64 : i32, v_head_dim = 64 : i32, page_size = 1048577 : i32}

// -----

// expected-error @+1 {{dtype must be f16, bf16 or f32, but is 'i8'}}
lw.append i8 bshd {head_dim = 64 : i32, v_head_dim = 64 : i32}

// -----

// expected-error @+1 {{is packed, so it needs a page_size}}
lw.append f16 packed {head_dim = 64 : i32, v_head_dim = 64 : i32}

// -----

// expected-error @+1 {{rotary needs a head_dim of at least 16}}
lw.append f16 bhsd {head_dim = 8 : i32, v_head_dim = 8 : i32, rotary = #lw.rotary<halves>}

// -----

// expected-error @+1 {{has no attribute "scale"}}
lw.append f16 bshd {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0}

// -----

// expected-error @+1 {{head_dim must be a multiple of 8 from 8 to 512, but is 4}}
lw.merge f32 {head_dim = 4 : i32}

// -----

// expected-error @+1 {{has no attribute "v_head_dim"}}
lw.merge f32 {head_dim = 64 : i32, v_head_dim = 64 : i32}
