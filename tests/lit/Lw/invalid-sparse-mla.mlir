// RUN: lanewise-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{head_dim must be a multiple of 64 from 128 to 576, but is 64}}
lw.sparse_mla bf16 dense attributes {head_dim = 64 : i32, v_head_dim = 64 : i32, scale = 1.0, cmp_ratio = 1 : i32}

// -----

// expected-error @+1 {{v_head_dim must be a multiple of 128 up to 512 and head_dim, but is 256}}
lw.sparse_mla bf16 dense attributes {head_dim = 192 : i32, v_head_dim = 256 : i32, scale = 1.0, cmp_ratio = 1 : i32}

// -----

// expected-error @+1 {{cmp_ratio must be from 1 to 536870912, but is 0}}
lw.sparse_mla bf16 dense attributes {head_dim = 128 : i32, v_head_dim = 128 : i32, scale = 1.0, cmp_ratio = 0 : i32}

// -----

// expected-error @+1 {{is reserved: it is an argument of the op}}
lw.scalar @metadata = 1 : i64
lw.sparse_mla bf16 dense attributes {head_dim = 128 : i32, v_head_dim = 128 : i32, scale = 1.0, cmp_ratio = 1 : i32}

// -----

// expected-error @+1 {{ori_left must be from 0 to 536870912, but is -1}}
lw.sparse_mla_plan paged {cmp_ratio = 1 : i32, ori_left = -1 : i32}

// -----

// expected-error @+1 {{has no attribute "head_dim"}}
lw.sparse_mla_plan paged {cmp_ratio = 1 : i32, head_dim = 128 : i32}
