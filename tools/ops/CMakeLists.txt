# Objects, because the harness looks for each op's by a weak name, which no archive would answer.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(lanewise_ops OBJECT ${sources})
lanewise_group(lanewise_ops)
target_link_libraries(lanewise_ops PRIVATE lanewise_reference nlohmann_json::nlohmann_json)
target_compile_options(lanewise_ops PRIVATE -O2 -ffp-contract=off)
target_link_libraries(lanewise_harness INTERFACE $<TARGET_OBJECTS:lanewise_ops>)
add_dependencies(lanewise_harness lanewise_ops)
