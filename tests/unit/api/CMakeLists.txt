lanewise_test(signature-test MLIR SOURCES SignatureTest.cpp
  LINKS lanewise_frontend lanewise_templates)
