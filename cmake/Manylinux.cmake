# A CMake toolchain file for programs that need only glibc 2.28. `./dev wheel` installs what it
# reads: a sysroot, and libraries that were built for one.
set(prefix $ENV{LANEWISE_MANYLINUX})
set(triple x86_64-conda-linux-gnu)
file(GLOB gcc LIST_DIRECTORIES true ${prefix}/lib/gcc/${triple}/*)
if(NOT gcc)
  message(FATAL_ERROR "LANEWISE_MANYLINUX names no toolchain. Run ./dev wheel.")
endif()

set(CMAKE_SYSROOT ${prefix}/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH ${prefix})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_SYSTEM_PREFIX_PATH ${prefix})

set(CMAKE_C_FLAGS_INIT --gcc-install-dir=${gcc})
set(CMAKE_CXX_FLAGS_INIT --gcc-install-dir=${gcc})
# The libstdc++ of such systems lacks C++20. Each file gets its own, which it does not export.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-fuse-ld=lld -static-libstdc++ -Wl,--exclude-libs,libstdc++.a")
endforeach()
