# Each .mlir and .test file below this directory is the ctest test lit/<its path>.
find_program(LANEWISE_LIT NAMES lit llvm-lit lit.py REQUIRED
  HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_INSTALL_PREFIX}/build/utils/lit)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.mlir *.test)
list(FILTER files EXCLUDE REGEX "(^|/)Inputs/")
foreach(file IN LISTS files)
  add_test(NAME lit/${file} COMMAND ${LANEWISE_LIT} -v ${CMAKE_CURRENT_BINARY_DIR}/${file}
                                    --show-unsupported --skip-test-time-recording)
  set_tests_properties(lit/${file} PROPERTIES SKIP_REGULAR_EXPRESSION "Unsupported Tests")
endforeach()
