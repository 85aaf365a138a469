lanewise_test(pipeline_tests MLIR SOURCES *.cpp LINKS lanewise_compiler)
