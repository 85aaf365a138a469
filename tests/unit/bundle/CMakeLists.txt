# version1.lwb was built from version1.json, and stands for what users have stored: never rebuild it.
lanewise_test(bundle-test SOURCES BundleTest.cpp LINKS lanewise_shared)
target_compile_definitions(bundle-test PRIVATE VERSION1="${CMAKE_CURRENT_SOURCE_DIR}/version1.lwb")

add_test(NAME Bundle.RunsFromAnInstallation
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${CMAKE_COMMAND} ${PROJECT_SOURCE_DIR}
          ${PROJECT_BINARY_DIR} "$<CONFIG>")
set_tests_properties(Bundle.RunsFromAnInstallation PROPERTIES SKIP_RETURN_CODE 77
  ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${CMAKE_C_FLAGS};BUILT_WITH=${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}")
