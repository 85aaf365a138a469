foreach(example decode_loop sliding_mean)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lanewise_shared)

  add_test(NAME examples/${example} COMMAND ${example})
  set_tests_properties(examples/${example} PROPERTIES
    ENVIRONMENT LANEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
