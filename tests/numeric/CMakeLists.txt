lanewise_test(lanewise-numeric-tests SOURCES *.cpp LINKS lanewise_simulator)
# The program and liblanewise.so can be copied to another machine, side by side.
set_target_properties(lanewise-numeric-tests PROPERTIES BUILD_RPATH "$ORIGIN")
