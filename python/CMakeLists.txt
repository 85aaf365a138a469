# The extension uses only the stable ABI of Python 3.10, so any later Python's headers serve.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
add_library(lanewise_python MODULE ${sources})
lanewise_group(lanewise_python)
target_compile_definitions(lanewise_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(lanewise_python PRIVATE lanewise_shared Python::Module ${CMAKE_DL_LIBS})
# It never takes a function of the C++ library from another copy in the process.
target_link_options(lanewise_python PRIVATE LINKER:-Bsymbolic)
add_dependencies(lanewise_python lanewise)

# build/python imports like the installed wheel, and links to the sources so that edits need no build.
set(compiled ${CMAKE_CURRENT_BINARY_DIR}/_lanewise)
set_target_properties(lanewise_python PROPERTIES
  OUTPUT_NAME native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${compiled}
  CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${compiled})
foreach(path lanewise _lanewise/__init__.py _lanewise/ptxas.py)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${CMAKE_CURRENT_BINARY_DIR}/${path} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${compiled}/bin SYMBOLIC)

# The wheel's contents. A plain `cmake --install` leaves them out.
set(wheel COMPONENT python EXCLUDE_FROM_ALL)
set_target_properties(lanewise PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS lanewise_python LIBRARY DESTINATION _lanewise ${wheel})
install(TARGETS lanewise_shared LIBRARY DESTINATION _lanewise/lib ${wheel} NAMELINK_SKIP)
install(TARGETS lanewise RUNTIME DESTINATION _lanewise/bin ${wheel})
install(DIRECTORY lanewise _lanewise DESTINATION . ${wheel} PATTERN __pycache__ EXCLUDE)

# The notices of the libraries that are linked in, where Debian's packages keep them.
foreach(package libcli11-dev libdlpack-dev libzstd-dev llvm-22-dev nlohmann-json3-dev zlib1g-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION _lanewise/licenses RENAME ${package}.txt OPTIONAL ${wheel})
endforeach()
