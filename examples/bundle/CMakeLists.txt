# A project of its own: copy this folder anywhere, and point CMAKE_PREFIX_PATH at an installation.
cmake_minimum_required(VERSION 3.22)
project(RunBundle LANGUAGES C)

find_package(Lanewise REQUIRED)

add_executable(run_bundle run_bundle.c)
target_link_libraries(run_bundle PRIVATE Lanewise::runtime m ${CMAKE_DL_LIBS})
