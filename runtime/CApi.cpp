#include "runtime/CApi.h"

#include "runtime/Error.h"

#include <algorithm>
#include <new>

namespace lanewise {
namespace {

thread_local std::string lastErrorStorage;
thread_local const char *lastError = "";

lw_status fail(lw_status status, const char *message) noexcept {
  try {
    lastErrorStorage = message;
    lastError = lastErrorStorage.c_str();
  } catch (const std::bad_alloc &) {
    lastError = "out of memory";
  }
  return status;
}

lw_status statusOf(Error::Kind kind) {
  if (kind == Error::Kind::BadInput)
    return LW_BAD_INPUT;
  return kind == Error::Kind::Device ? LW_DEVICE_ERROR : LW_INTERNAL_ERROR;
}

void checkCall(const lw_kernel *kernel, const lw_arguments *arguments) {
  requirePointer(kernel, "kernel");
  requirePointer(arguments, "arguments");
  checkStructSize(arguments, arguments->struct_size, sizeof *arguments, "lw_arguments");
}

} // namespace

lw_status reportException() noexcept {
  try {
    throw;
  } catch (const Error &error) {
    return fail(statusOf(error.kind), error.what());
  } catch (const std::bad_alloc &) {
    return fail(LW_INTERNAL_ERROR, "out of memory");
  } catch (const std::exception &error) {
    return fail(LW_INTERNAL_ERROR, error.what());
  } catch (...) {
    return fail(LW_INTERNAL_ERROR, "unknown exception");
  }
}

void requirePointer(const void *pointer, const char *name) {
  if (!pointer)
    throw badInput(std::string("'") + name + "' is null");
}

void checkStructSize(const void *given, size_t givenSize, size_t knownSize, const char *name) {
  constexpr size_t maxStructSize = 1024;
  if (givenSize < knownSize || givenSize > maxStructSize)
    throw badInput(std::string(name) + ".struct_size is " + std::to_string(givenSize) +
                   "; set it to sizeof(" + name + ")");
  const auto *bytes = static_cast<const char *>(given);
  if (std::any_of(bytes + knownSize, bytes + givenSize, [](char byte) { return byte != 0; }))
    throw badInput(std::string(name) + " sets a field that Lanewise " LANEWISE_VERSION " lacks");
}

} // namespace lanewise

using namespace lanewise;

lw_status lw_workspace_size(const lw_kernel *kernel, const lw_arguments *arguments, size_t *bytes) {
  return guarded([&] {
    checkCall(kernel, arguments);
    requirePointer(bytes, "bytes");
    *bytes = kernel->workspaceSize(*arguments);
  });
}

lw_status lw_launch(const lw_kernel *kernel, const lw_arguments *arguments) {
  return guarded([&] {
    checkCall(kernel, arguments);
    kernel->launch(*arguments);
  });
}

void lw_kernel_free(lw_kernel *kernel) { delete kernel; }

const char *lw_last_error() { return lastError; }

const char *lw_version() { return LANEWISE_VERSION; }
