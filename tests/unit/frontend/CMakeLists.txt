lanewise_test(spec_tests SOURCES SpecTest.cpp ModTest.cpp StateSpecTest.cpp MlaSpecTest.cpp
  LINKS lanewise_spec)
lanewise_test(import_tests MLIR SOURCES ImportTest.cpp LINKS lanewise_frontend)
