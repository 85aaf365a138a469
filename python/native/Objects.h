// Ownership, errors and the interpreter's lock, on Python's stable ABI.
#pragma once

#include <Python.h>

#include <cstring>
#include <memory>
#include <tuple>
#include <typeinfo>
#include <unistd.h>

namespace lanewise::python {

/// Thrown once Python's own exception is set.
struct Raised {};

template <typename... Values>
[[noreturn]] void raiseError(PyObject *type, const char *format, Values... values) {
  PyErr_Format(type, format, values...);
  throw Raised();
}

struct Release {
  /// At exit, Python unwinds a daemon thread's stack without giving it the interpreter's lock.
  void operator()(PyObject *object) const {
    if (Py_IsInitialized())
      Py_DECREF(object);
  }
};
using Owned = std::unique_ptr<PyObject, Release>;

/// Takes the result of a call that returns a new reference, or null for an exception.
inline Owned own(PyObject *result) {
  if (!result)
    throw Raised();
  return Owned(result);
}

inline Owned share(PyObject *object) {
  Py_INCREF(object);
  return Owned(object);
}

inline Owned intern(const char *text) { return own(PyUnicode_InternFromString(text)); }

inline Owned get(PyObject *owner, const Owned &name) {
  return own(PyObject_GetAttr(owner, name.get()));
}

/// A capsule that owns `value`.
template <typename T> Owned wrap(std::unique_ptr<T> value) {
  Owned capsule = own(PyCapsule_New(value.get(), typeid(T).name(), [](PyObject *dead) {
    delete static_cast<T *>(PyCapsule_GetPointer(dead, typeid(T).name()));
  }));
  std::ignore = value.release();
  return capsule;
}

template <typename T> T &unwrap(PyObject *capsule) {
  void *held = PyCapsule_GetPointer(capsule, typeid(T).name());
  if (!held)
    throw Raised();
  return *static_cast<T *>(held);
}

/// Valid while `text` lives.
inline const char *utf8(PyObject *text) {
  Py_ssize_t size = 0;
  const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (!bytes)
    throw Raised();
  if (std::strlen(bytes) != static_cast<size_t>(size))
    raiseError(PyExc_ValueError, "%R holds a null character", text);
  return bytes;
}

[[noreturn]] inline void sleepForGood() {
  while (true)
    pause();
}

/// Takes the interpreter's lock back. An exiting Python ends the thread here by unwinding it, which
/// would run the destructors of PyTorch's frames further up without that lock.
inline void relock(PyThreadState *state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    sleepForGood();
  }
}

/// Lets other threads run Python during `body`, which must not throw or touch a Python object.
template <typename Body> auto unlocked(const Body &body) {
  PyThreadState *state = PyEval_SaveThread();
  const auto result = body();
  relock(state);
  return result;
}

} // namespace lanewise::python
