lanewise_test(analysis_test MLIR SOURCES *.cpp LINKS lanewise_analysis)
