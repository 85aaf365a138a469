# The spec library needs no LLVM, so that a cache hit never starts it.
lanewise_library(lanewise_spec
  SOURCES Declarations.cpp Diagnostic.cpp Json.cpp Mod*.cpp Spec.cpp
  LINKS lanewise_forms nlohmann_json::nlohmann_json)
lanewise_library(lanewise_frontend MLIR SOURCES Activations.cpp Import*.cpp
  LINKS lanewise_spec lanewise_templates)
