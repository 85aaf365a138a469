find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

lanewise_library(lanewise_runtime SOURCES *.cpp */*.cpp */*/*.cpp
  LINKS nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(lanewise_runtime SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
set_source_files_properties(CApi.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")
