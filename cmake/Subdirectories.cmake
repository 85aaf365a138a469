include_guard()

# lanewise_subdirectories(GLOB...) adds each matching directory that has a CMakeLists.txt.
function(lanewise_subdirectories)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt OUTPUT_VARIABLE patterns)
  file(GLOB lists CONFIGURE_DEPENDS ${patterns})
  foreach(list IN LISTS lists)
    get_filename_component(directory ${list} DIRECTORY)
    add_subdirectory(${directory})
  endforeach()
endfunction()
