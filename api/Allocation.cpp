// The linker sends this library's calls of malloc, calloc and realloc here. Where one returns null,
// LLVM aborts and MLIR writes through it.
#include "compiler/Threads.h"

#include <cstddef>

namespace {

template <typename Allocate> void *persist(bool isEmpty, const Allocate &allocate) {
  void *memory = allocate();
  while (!memory && !isEmpty && lanewise::awaitMemory())
    memory = allocate();
  return memory;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
extern "C" {

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t each);
void *__real_realloc(void *old, size_t bytes);

void *__wrap_malloc(size_t bytes) {
  return persist(bytes == 0, [&] { return __real_malloc(bytes); });
}

void *__wrap_calloc(size_t count, size_t each) {
  return persist(count == 0 || each == 0, [&] { return __real_calloc(count, each); });
}

void *__wrap_realloc(void *old, size_t bytes) {
  return persist(bytes == 0, [&] { return __real_realloc(old, bytes); });
}

} // extern "C"
// NOLINTEND(readability-identifier-naming)
