# The program builds kernels with an MLIR of its own, and hands their text to liblanewise.so. Its
# archives come first and export nothing, so that neither side runs the other's copy of a dialect.
lanewise_test(lanewise-tile-tests MLIR SOURCES *.cpp
  LINKS $<TARGET_FILE:lanewise_templates> lanewise_dialects lanewise_simulator)
add_dependencies(lanewise-tile-tests lanewise_templates)
target_link_options(lanewise-tile-tests PRIVATE LINKER:--exclude-libs,ALL)
# The program and liblanewise.so can be copied to another machine, side by side.
set_target_properties(lanewise-tile-tests PROPERTIES BUILD_RPATH "$ORIGIN")
