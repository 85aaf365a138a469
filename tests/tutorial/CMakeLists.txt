# The op of docs/adding-an-op.md, built as if its folder were in templates/ and its line in Ops.def.
# The two files that read that list are compiled again here, and so replace the libraries' own.
set(folder ${PROJECT_SOURCE_DIR}/examples/RmsNorm)
set(list ${PROJECT_SOURCE_DIR}/templates/Ops.def)
set(overlay ${PROJECT_BINARY_DIR}/generated/tests/tutorial)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
file(READ ${list} ops)
file(CONFIGURE OUTPUT ${overlay}/templates/Ops.def CONTENT "LANEWISE_OP(rms_norm)\n${ops}" @ONLY)
lanewise_tablegen(${folder}/Op.td
  templates/RmsNorm/Op.h.inc -gen-op-decls templates/RmsNorm/Op.cpp.inc -gen-op-defs)

lanewise_test(tutorial_tests MLIR LINKS lanewise_compiler
  SOURCES *.cpp ${folder}/*.cpp ${PROJECT_SOURCE_DIR}/templates/Ops.cpp
          ${PROJECT_SOURCE_DIR}/templates/Dialect.cpp)
target_compile_options(tutorial_tests PRIVATE -iquote${overlay})
