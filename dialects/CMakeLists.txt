foreach(dialect Lw Tile Ptx Amd)
  string(TOLOWER ${dialect} name)
  lanewise_tablegen(${dialect}/${dialect}.td
    ${dialect}/Dialect.h.inc "-gen-dialect-decls -dialect=${name}"
    ${dialect}/Dialect.cpp.inc "-gen-dialect-defs -dialect=${name}"
    ${dialect}/Enums.h.inc -gen-enum-decls
    ${dialect}/Enums.cpp.inc -gen-enum-defs
    ${dialect}/Attrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=${name}"
    ${dialect}/Attrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=${name}"
    ${dialect}/Types.h.inc "-gen-typedef-decls -typedefs-dialect=${name}"
    ${dialect}/Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=${name}"
    ${dialect}/Ops.h.inc -gen-op-decls
    ${dialect}/Ops.cpp.inc -gen-op-defs)
endforeach()
lanewise_tablegen(Lw/Base.td
  Lw/Interfaces.h.inc -gen-op-interface-decls Lw/Interfaces.cpp.inc -gen-op-interface-defs)

lanewise_library(lanewise_dialects MLIR SOURCES */*.cpp LINKS MLIRVectorDialect)
