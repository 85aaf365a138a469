# Read before `project` when pip builds the wheel: picks the compiler, and says what is missing.

# pip's back end sets CC and CXX to whatever built Python, so only -DCMAKE_CXX_COMPILER overrides this.
set(llvm_prefix /usr/lib/llvm-22)
find_program(CMAKE_C_COMPILER NAMES ${llvm_prefix}/bin/clang clang-22)
find_program(CMAKE_CXX_COMPILER NAMES ${llvm_prefix}/bin/clang++ clang++-22)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")

set(wheel_advice "Run ./dev setup in a checkout of Lanewise, or on Debian or Ubuntu:\n"
  "  apt install clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools libcli11-dev"
  " libdlpack-dev libzstd-dev nlohmann-json3-dev python3-dev zlib1g-dev\n"
  "A built wheel needs none of these.")
if(NOT CMAKE_C_COMPILER OR NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "Building Lanewise needs clang 22. " ${wheel_advice})
endif()

# Called after `project`, once packages can be found.
function(lanewise_check_wheel_needs)
  find_package(MLIR QUIET CONFIG HINTS ${llvm_prefix}/lib/cmake/mlir)
  find_package(nlohmann_json QUIET)
  find_package(CLI11 QUIET)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
  find_library(ZLIB_ARCHIVE libz.a)
  find_library(ZSTD_ARCHIVE libzstd.a)
  foreach(need MLIR_FOUND nlohmann_json_FOUND CLI11_FOUND Python_FOUND DLPACK_INCLUDE_DIR
               ZLIB_ARCHIVE ZSTD_ARCHIVE)
    if(NOT ${need})
      string(REGEX REPLACE "_[A-Z_]+$" "" name ${need})
      message(FATAL_ERROR "Building Lanewise needs the development files of ${name}. " ${wheel_advice})
    endif()
  endforeach()
endfunction()
