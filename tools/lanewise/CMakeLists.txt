find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lanewise ${sources})
lanewise_group(lanewise <nlohmann/json.hpp>)
target_link_libraries(lanewise PRIVATE lanewise_harness CLI11::CLI11)
