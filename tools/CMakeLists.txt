include(${PROJECT_SOURCE_DIR}/cmake/Subdirectories.cmake)

lanewise_subdirectories(*)
