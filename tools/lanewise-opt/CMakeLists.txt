add_executable(lanewise-opt LanewiseOpt.cpp)
target_link_libraries(lanewise-opt PRIVATE lanewise_compiler MLIROptLib)
