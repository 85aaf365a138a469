lanewise_library(lanewise_runtime SOURCES *.cpp
  LINKS nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
