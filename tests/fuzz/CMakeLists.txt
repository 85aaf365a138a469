# ./dev sanitize builds these as programs. Other builds only compile them, so that they stay whole.
if(NOT LANEWISE_FUZZ)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(lanewise_fuzzers OBJECT ${sources})
  target_link_libraries(lanewise_fuzzers PRIVATE lanewise_spec)
  lanewise_group(lanewise_fuzzers)
  # Each fuzzer defines the same entry point.
  set_target_properties(lanewise_fuzzers PROPERTIES UNITY_BUILD OFF)
  return()
endif()

foreach(library runtime spec)
  target_compile_options(lanewise_${library} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_executable(fuzz-seeds Seeds.cpp)
target_link_libraries(fuzz-seeds PRIVATE lanewise_runtime)

# lanewise_fuzzer(NAME RUNS SOURCE...) builds bin/fuzz-NAME. Its test starts from the seeds alone.
function(lanewise_fuzzer name runs)
  add_executable(fuzz-${name} ${ARGN})
  lanewise_group(fuzz-${name})
  target_compile_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz-${name} PRIVATE lanewise_spec)
  add_test(NAME fuzz/${name}
    COMMAND sh -c [[rm -rf $2 && "$0" $2 "$3" && "$1" -seed=1 -runs=$4 -max_len=4096 -timeout=30 $2]]
            $<TARGET_FILE:fuzz-seeds> $<TARGET_FILE:fuzz-${name}> ${name} ${PROJECT_SOURCE_DIR}
            ${runs})
endfunction()

# The harness as a whole would bring in the compiler.
set(files harness/Files.cpp harness/HostTensor.cpp harness/Safetensors.cpp reference/Call.cpp
          reference/Element.cpp)
list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/tools/)

lanewise_fuzzer(bundle 2000 BundleFuzzer.cpp Stored.cpp)
lanewise_fuzzer(entry 2000 EntryFuzzer.cpp Stored.cpp)
lanewise_fuzzer(formula 5000 FormulaFuzzer.cpp)
lanewise_fuzzer(mod 2000 ModFuzzer.cpp)
lanewise_fuzzer(safetensors 3000 SafetensorsFuzzer.cpp ${files})
lanewise_fuzzer(spec 3000 SpecFuzzer.cpp)
