lanewise_test(lanewise-tools-tests SOURCES *.cpp LINKS lanewise_harness)
