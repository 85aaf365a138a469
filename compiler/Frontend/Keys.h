// The keys that several ops share. Each reader throws Error.
#pragma once

#include "compiler/Frontend/Json.h"
#include "compiler/Frontend/Spec.h"

#include <array>

namespace lanewise::frontend {

constexpr auto floatDTypes = std::to_array<std::string_view>({"f16", "bf16", "f32"});

DType readDType(const JsonField &field, std::span<const std::string_view> allowed);

/// `dtype` and `head_dim`, which are also the defaults of `kv_dtype` and `v_head_dim`.
void readRows(const JsonField &root, Spec &spec);
void writeRows(const Spec &spec, nlohmann::json &json);

/// `v_head_dim`, `layout`, `page_size` and `kv_dtype`. Follows `readRows`.
void readCache(const JsonField &root, Spec &spec);
void writeCache(const Spec &spec, nlohmann::json &json);

/// The name in `field` of a declared scalar that is a float, or an integer; empty if `field` is no
/// string. Follows `readDeclarations`.
std::string readScalarName(const JsonField &field, const Spec &spec, bool isFloat);

/// The scale under `key`: a number, or a scalar's name. Follows `readDeclarations`.
void readScale(const JsonField &root, const std::string &key, Spec &spec);
void writeScale(const Spec &spec, const std::string &key, nlohmann::json &json);

constexpr auto sequenceSizes =
    std::to_array<std::string_view>({"batch", "q_heads", "kv_heads", "q_len", "kv_len"});

/// `example`, which may give any of `sizes`.
void readExample(const JsonField &root, std::span<const std::string_view> sizes, Spec &spec);

} // namespace lanewise::frontend
