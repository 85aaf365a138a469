lanewise_test(signature-test MLIR SOURCES *SignatureTest.cpp
  LINKS lanewise_frontend lanewise_templates)

lanewise_test(api-test SOURCES ApiTest.cpp LINKS lanewise_shared ${CMAKE_DL_LIBS})

add_executable(plain-c-test PlainC.c)
set_target_properties(plain-c-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(plain-c-test PRIVATE -pedantic-errors)
target_link_libraries(plain-c-test PRIVATE lanewise_shared m)
add_test(NAME Api.WorksFromPlainC COMMAND plain-c-test)
set_tests_properties(Api.WorksFromPlainC PROPERTIES
  ENVIRONMENT LANEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/plain-c-test-cache)
