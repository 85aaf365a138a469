cmake_minimum_required(VERSION 3.22)
project(Lanewise VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld LINKER:--gc-sections LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
include(cmake/Mlir.cmake)

add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(templates)
add_subdirectory(compiler)
add_subdirectory(api)
add_subdirectory(tools)

find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  add_subdirectory(python)
endif()

enable_testing()
add_subdirectory(tests)
add_subdirectory(examples)
