file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lanewise_shared SHARED ${sources})
lanewise_group(lanewise_shared)

# These go in whole, since programs call parts of them that the C ABI does not.
foreach(part runtime forms spec frontend analysis compiler)
  if(TARGET lanewise_${part})
    target_sources(lanewise_shared PRIVATE $<TARGET_OBJECTS:lanewise_${part}>)
    target_link_libraries(lanewise_shared PRIVATE lanewise_${part})
  endif()
endforeach()

target_link_libraries(lanewise_shared PUBLIC Threads::Threads)
target_link_options(lanewise_shared PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)

# lanewise_export(TARGET NAME MAP...) makes TARGET libNAME.so, which exports what the maps list.
function(lanewise_export target name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE maps)
  list(TRANSFORM maps PREPEND LINKER:--version-script= OUTPUT_VARIABLE scripts)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
  # `nodelete` keeps the library mapped after dlclose, since the CPU's workers sleep inside it.
  target_link_options(${target} PRIVATE ${scripts} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LINK_DEPENDS "${maps}")
endfunction()

lanewise_export(lanewise_shared lanewise Exports.map Private.map)

# The same C ABI with no compiler, so every kernel comes from a bundle.
if(NOT SKBUILD)
  add_library(lanewise_runtime_shared SHARED Bundles.cpp Compile.cpp Exit.cpp)
  target_compile_definitions(lanewise_runtime_shared PRIVATE LANEWISE_RUNTIME_ONLY)
  target_link_libraries(lanewise_runtime_shared PRIVATE lanewise_spec)
  lanewise_export(lanewise_runtime_shared lanewise-runtime Exports.map)
endif()
