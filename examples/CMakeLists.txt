foreach(example decode_loop sliding_mean)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lanewise_shared)

  add_test(NAME examples/${example} COMMAND ${example})
  set_tests_properties(examples/${example} PROPERTIES
    ENVIRONMENT LANEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

# bundle/ is a project of its own. This gives its source the warnings, and clang-tidy its flags.
add_library(run_bundle_source OBJECT bundle/run_bundle.c)
target_compile_features(run_bundle_source PRIVATE c_std_11)
target_include_directories(run_bundle_source SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
