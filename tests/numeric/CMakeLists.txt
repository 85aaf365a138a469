lanewise_test(lanewise-numeric-tests SOURCES *.cpp LINKS lanewise_simulator)
# The program and liblanewise.so can be copied to another machine, side by side.
set_target_properties(lanewise-numeric-tests PROPERTIES BUILD_RPATH "$ORIGIN")
# The pipelines that put TMA in front of mma.sync, which no usual model has.
add_test(NAME numeric/model_sm120 COMMAND lanewise-numeric-tests
  --gtest_filter=Small.*model*:SmallBackward.*model*:SmallFp8.*model*:SmallTallTiles.*model*)
set_tests_properties(numeric/model_sm120 PROPERTIES ENVIRONMENT LANEWISE_TEST_TARGETS=sm_120)
# The tiles that have no producer, and too much shared memory for sm_80.
add_test(NAME numeric/model_a100 COMMAND lanewise-numeric-tests
  --gtest_filter=SmallBackward.*model*:SmallTallTiles.*model*)
set_tests_properties(numeric/model_a100 PROPERTIES ENVIRONMENT LANEWISE_TEST_TARGETS=a100)
