# Defines Lanewise::runtime, and Lanewise::lanewise where the compiler is installed too.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  set(Lanewise_FOUND FALSE)
  set(Lanewise_NOT_FOUND_MESSAGE
      "Lanewise's headers need dlpack/dlpack.h. Install libdlpack-dev, or set DLPACK_INCLUDE_DIR.")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/LanewiseRuntime.cmake")
target_include_directories(Lanewise::runtime INTERFACE "${DLPACK_INCLUDE_DIR}")
include("${CMAKE_CURRENT_LIST_DIR}/LanewiseCompiler.cmake" OPTIONAL)
if(TARGET Lanewise::lanewise)
  target_include_directories(Lanewise::lanewise INTERFACE "${DLPACK_INCLUDE_DIR}")
endif()
