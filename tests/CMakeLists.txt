include(${PROJECT_SOURCE_DIR}/cmake/Subdirectories.cmake)
include(GoogleTest)
find_package(GTest REQUIRED)

# lanewise_test(NAME [MLIR] SOURCES GLOB... [LINKS TARGET...]) builds the GoogleTest program
# bin/NAME. ctest asks it for its cases at test time, and gives it a kernel cache of its own.
function(lanewise_test name)
  cmake_parse_arguments(arg "MLIR" "" "SOURCES;LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${arg_LINKS} GTest::gtest GTest::gtest_main)
  if(arg_MLIR)
    lanewise_use_mlir(${name})
    # The precompiled header is built with -fPIC, and will not load under a program's -fPIE.
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${name} PRIVATE -fPIC)
  endif()
  lanewise_group(${name} <gtest/gtest.h>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES ENVIRONMENT LANEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/${name}-cache)
endfunction()

option(LANEWISE_FUZZ "Build the fuzzers, and of the tests only the unit tests" OFF)
if(LANEWISE_FUZZ)
  lanewise_subdirectories(fuzz support unit/*)
else()
  lanewise_subdirectories(* unit/*)
endif()
