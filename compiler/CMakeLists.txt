add_subdirectory(Frontend)
add_subdirectory(Analysis)

# X/Passes.td becomes compiler/X/Passes.h.inc, which declares `registerXPasses`.
file(GLOB pass_tables CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     Schedule/Passes.td Target/*/Passes.td)
foreach(table IN LISTS pass_tables)
  get_filename_component(folder ${table} DIRECTORY)
  get_filename_component(group ${folder} NAME)
  lanewise_tablegen(${table} ${folder}/Passes.h.inc "-gen-pass-decls -name ${group}")
endforeach()

lanewise_library(lanewise_compiler MLIR
  SOURCES *.cpp Schedule/*.cpp Target/*.cpp Target/*/*.cpp
  LINKS lanewise_frontend lanewise_analysis lanewise_templates
        MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM MLIRFuncToLLVM MLIRMathToLLVM
        MLIRSCFToControlFlow MLIRUBToLLVM MLIRVectorToLLVM MLIRReconcileUnrealizedCasts
        MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation)

# The build id tells the cache which compiler made a kernel.
target_link_options(lanewise_compiler INTERFACE LINKER:--build-id)
