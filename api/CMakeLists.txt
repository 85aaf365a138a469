file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lanewise_shared SHARED ${sources})

# These go in whole, since programs call parts of them that the C ABI does not.
foreach(part runtime spec frontend analysis compiler)
  if(TARGET lanewise_${part})
    target_sources(lanewise_shared PRIVATE $<TARGET_OBJECTS:lanewise_${part}>)
    target_link_libraries(lanewise_shared PRIVATE lanewise_${part})
  endif()
endforeach()

target_link_libraries(lanewise_shared PUBLIC Threads::Threads)
target_include_directories(lanewise_shared SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})

# `nodelete` keeps the library mapped after dlclose, since the CPU's workers sleep inside it.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_link_options(lanewise_shared PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(lanewise_shared PROPERTIES
  OUTPUT_NAME lanewise SOVERSION 1 LINK_DEPENDS ${exports})
