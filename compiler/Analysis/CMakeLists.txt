lanewise_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name=Mod")
lanewise_library(lanewise_analysis MLIR SOURCES *.cpp LINKS lanewise_templates lanewise_frontend)
