# Most of a file's compile time goes to headers that its neighbours parse too. With this option, as
# in build/sanitize and build/lint, a target's files in one folder are compiled as one, so their
# file-local names must differ. Without it, a large target precompiles those headers.
option(LANEWISE_UNITY "Compile each folder of a target as one translation unit" OFF)

# ccache finds a precompiled header again only if it holds no time.
set(LANEWISE_PCH_OPTIONS "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# lanewise_group(TARGET [HEADER...]) does either, and adds each HEADER to the standard ones.
function(lanewise_group target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LANEWISE_UNITY} UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

  # A precompiled header costs as much as it saves in three or four files.
  list(LENGTH sources count)
  get_target_property(reused ${target} PRECOMPILE_HEADERS_REUSE_FROM)
  if(count GREATER 4 AND NOT reused AND NOT LANEWISE_UNITY)
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <filesystem> <functional>
      <future> <map> <memory> <optional> <span> <sstream> <string> <variant> <vector> ${ARGN})
    target_compile_options(${target} PRIVATE ${LANEWISE_PCH_OPTIONS})
  endif()
endfunction()
