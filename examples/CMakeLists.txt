add_executable(sliding_mean sliding_mean.cpp)
target_link_libraries(sliding_mean PRIVATE lanewise_shared)

add_test(NAME examples/sliding_mean COMMAND sliding_mean)
set_tests_properties(examples/sliding_mean PROPERTIES
  ENVIRONMENT LANEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
