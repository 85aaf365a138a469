#pragma once

#include "compiler/Frontend/Spec.h"
#include "runtime/Error.h"

#include <gtest/gtest.h>

#include <string>

namespace lanewise::test {

/// The required keys, and then `members`.
inline std::string specWith(const std::string &members) {
  return R"({"op": "attention", "dtype": "bf16", "head_dim": 64)" +
         (members.empty() ? "" : ", " + members) + "}";
}

/// Declares the tensors and scalars that the tests of mods use.
inline Spec declarations() {
  return parseSpec(specWith(R"("scalars": {"span": 8, "cap": 30.0}, "aux": {
      "doc": {"dtype": "i32", "shape": ["?"]}, "keep": {"dtype": "bool", "shape": ["?"]},
      "bias": {"dtype": "bf16", "shape": ["?", "?", 4096]}})"),
                   "s.json");
}

/// The message of the bad-input error that `action` throws, or "no error".
template <typename Action> std::string errorOf(Action action) {
  try {
    action();
  } catch (const Error &error) {
    EXPECT_EQ(error.kind, Error::Kind::BadInput);
    return error.what();
  }
  return "no error";
}

inline std::string firstLine(const std::string &text) { return text.substr(0, text.find('\n')); }

inline std::string repeat(const std::string &text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i)
    result += text;
  return result;
}

} // namespace lanewise::test
