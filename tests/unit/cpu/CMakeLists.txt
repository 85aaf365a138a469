lanewise_test(cpu_tests MLIR SOURCES *.cpp LINKS lanewise_compiler)
