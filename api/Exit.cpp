/// The compiler registers each static's destructor with this. Hidden, it takes the C library's
/// place for this library alone, whose statics, and LLVM's, therefore outlast `exit`. Another
/// thread may be compiling then, and none of them holds anything that the system does not take
/// back.
// NOLINTNEXTLINE(readability-identifier-naming): the C++ ABI's name.
extern "C" [[gnu::visibility("hidden")]] int __cxa_atexit(void (*)(void *), void *, void *) {
  return 0;
}
