#pragma once

#include "python/native/Objects.h"

#include <string>
#include <type_traits>

namespace lanewise::python {

/// Builds a dict's key as bytes, which hash and compare faster than a tuple of objects.
class Key {
public:
  Key() { text.reserve(512); }

  template <typename... Values> void add(const Values &...values) {
    static_assert((std::has_unique_object_representations_v<Values> && ...));
    (text.append(reinterpret_cast<const char *>(&values), sizeof(Values)), ...);
  }

  template <typename Value> void addAll(const Value *values, size_t count) {
    add(count);
    text.append(reinterpret_cast<const char *>(values), count * sizeof(Value));
  }

  [[nodiscard]] Owned bytes() const {
    return own(PyBytes_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
  }

private:
  std::string text;
};

} // namespace lanewise::python
