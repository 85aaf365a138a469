lanewise_library(lanewise_harness SOURCES *.cpp
  LINKS lanewise_reference nlohmann_json::nlohmann_json)
# It fills tensors of a billion elements in every build type.
set_source_files_properties(HostTensor.cpp Random.cpp PROPERTIES COMPILE_OPTIONS -O2
  SKIP_PRECOMPILE_HEADERS ON)
