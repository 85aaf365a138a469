lanewise_test(lanewise-tools-tests SOURCES *.cpp LINKS lanewise_test_support)
