file(GLOB tables CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */Op.td */Enums.td)
foreach(table IN LISTS tables)
  string(REGEX REPLACE "\\.td$" "" stem ${table})
  set(kind op)
  if(table MATCHES "Enums.td$")
    set(kind enum)
  endif()
  lanewise_tablegen(${table} ${stem}.h.inc -gen-${kind}-decls ${stem}.cpp.inc -gen-${kind}-defs)
endforeach()

# What specs need has no LLVM, so that a cache hit never starts it.
set(forms Ops.cpp */Spec.cpp Kit/Spec/Keys.cpp Kit/Spec/Spec.cpp)
lanewise_library(lanewise_forms SOURCES ${forms} LINKS lanewise_runtime)
lanewise_library(lanewise_templates MLIR SOURCES *.cpp */*.cpp Kit/*/*.cpp EXCEPT ${forms}
  LINKS lanewise_dialects lanewise_forms)
