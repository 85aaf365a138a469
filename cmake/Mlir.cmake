# Finds LLVM and MLIR 22, and links both statically so that they cannot clash with another copy
# in the same process (Triton's, say).

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Lanewise needs LLVM and MLIR 22, but found ${LLVM_PACKAGE_VERSION}")
endif()

llvm_map_components_to_libnames(llvm_archives
  Core Support Passes NVPTXCodeGen NVPTXDesc NVPTXInfo AMDGPUCodeGen AMDGPUDesc AMDGPUInfo
  nativecodegen)

# Debian's MLIR archives name the shared libLLVM as a dependency.
foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  if(TARGET ${target})
    get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
    if(needs)
      list(REMOVE_ITEM needs LLVM)
      set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
    endif()
  endif()
endforeach()

# The wheel needs only the C and C++ runtimes where it is installed.
if(SKBUILD)
  get_target_property(needs LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM needs REPLACE "^ZLIB::ZLIB$" ${ZLIB_ARCHIVE})
  list(TRANSFORM needs REPLACE "^zstd::libzstd_shared$" ${ZSTD_ARCHIVE})
  set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
endif()

add_library(lanewise_mlir INTERFACE)
target_include_directories(lanewise_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(lanewise_mlir INTERFACE
  MLIRIR MLIRParser MLIRPass MLIRTransforms MLIRArithDialect MLIRFuncDialect MLIRMathDialect
  MLIRSCFDialect ${llvm_archives})

# One precompiled header serves every file that includes MLIR.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/pch.cpp CONTENT "")
add_library(lanewise_pch OBJECT ${PROJECT_BINARY_DIR}/generated/pch.cpp)
target_link_libraries(lanewise_pch PRIVATE lanewise_mlir)
target_compile_options(lanewise_pch PRIVATE ${LANEWISE_PCH_OPTIONS})
target_precompile_headers(lanewise_pch PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h> <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h> <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h> <mlir/IR/IRMapping.h>
  <mlir/IR/DialectImplementation.h> <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h> <llvm/ADT/TypeSwitch.h>)

# lanewise_tablegen(FILE.td OUTPUT FLAG [OUTPUT FLAG ...]) writes each OUTPUT where
# `#include "<this directory>/OUTPUT"` finds it.
add_custom_target(lanewise_generated)
function(lanewise_tablegen source)
  file(RELATIVE_PATH here ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
  while(ARGN)
    list(POP_FRONT ARGN name flags)
    separate_arguments(flags)
    set(output ${PROJECT_BINARY_DIR}/generated/${here}/${name})
    get_filename_component(folder ${output} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${output} DEPENDS ${path} DEPFILE ${output}.d VERBATIM
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${flags} ${includes} -I${PROJECT_SOURCE_DIR}
              --write-if-changed ${path} -o ${output} -d ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  string(MAKE_C_IDENTIFIER "tablegen_${here}_${source}" target)
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(lanewise_generated ${target})
endfunction()

# lanewise_use_mlir(TARGET) gives a library MLIR, the generated headers and the precompiled one.
function(lanewise_use_mlir target)
  target_link_libraries(${target} PUBLIC lanewise_mlir)
  target_precompile_headers(${target} REUSE_FROM lanewise_pch)
  add_dependencies(${target} lanewise_generated)
endfunction()

# lanewise_library(NAME [MLIR] SOURCES GLOB... [EXCEPT GLOB...] [LINKS TARGET...])
function(lanewise_library name)
  cmake_parse_arguments(arg "MLIR" "" "SOURCES;EXCEPT;LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  if(arg_EXCEPT)
    file(GLOB unwanted ${arg_EXCEPT})
    list(REMOVE_ITEM sources ${unwanted})
  endif()
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${arg_LINKS})
  if(arg_MLIR)
    lanewise_use_mlir(${name})
  endif()
  lanewise_group(${name})
endfunction()
