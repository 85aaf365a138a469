# What `cmake --install` gives. The component `runtime` is whole without `compiler`.
include(CMakePackageConfigHelpers)
set(package lib/cmake/Lanewise)

set_target_properties(lanewise_runtime_shared PROPERTIES EXPORT_NAME runtime)
install(TARGETS lanewise_runtime_shared EXPORT LanewiseRuntime
        LIBRARY DESTINATION lib COMPONENT runtime INCLUDES DESTINATION include)
install(EXPORT LanewiseRuntime NAMESPACE Lanewise:: DESTINATION ${package} COMPONENT runtime)
install(DIRECTORY include/lanewise DESTINATION include COMPONENT runtime)
write_basic_package_version_file(LanewiseConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/LanewiseConfig.cmake ${PROJECT_BINARY_DIR}/LanewiseConfigVersion.cmake
        DESTINATION ${package} COMPONENT runtime)

set_target_properties(lanewise_shared PROPERTIES EXPORT_NAME lanewise)
set_target_properties(lanewise PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS lanewise_shared EXPORT LanewiseCompiler
        LIBRARY DESTINATION lib COMPONENT compiler INCLUDES DESTINATION include)
install(EXPORT LanewiseCompiler NAMESPACE Lanewise:: DESTINATION ${package} COMPONENT compiler)
install(TARGETS lanewise RUNTIME DESTINATION bin COMPONENT compiler)
