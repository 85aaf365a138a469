lanewise_library(lanewise_templates MLIR SOURCES *.cpp */*.cpp LINKS lanewise_dialects lanewise_runtime)
