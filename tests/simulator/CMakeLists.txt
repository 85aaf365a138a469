lanewise_library(lanewise_simulator SOURCES *.cpp Amd/*.cpp Nvidia/*.cpp
  LINKS lanewise_test_support)
# It must be quick in every build type, and round at every step.
target_compile_options(lanewise_simulator PRIVATE -O2 -ffp-contract=off)

lanewise_test(lanewise-simulator-tests SOURCES tests/*.cpp LINKS lanewise_simulator)
# The program and liblanewise.so can be copied to another machine, side by side.
set_target_properties(lanewise-simulator-tests PROPERTIES BUILD_RPATH "$ORIGIN")
