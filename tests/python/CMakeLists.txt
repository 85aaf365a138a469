# Each test_*.py is the ctest test python/<its name>, and the GPU cases of them all are python/gpu.
if(NOT TARGET lanewise_python)
  return()
endif()
set(LANEWISE_TEST_PYTHON ${PROJECT_BINARY_DIR}/test-venv/bin/python
  CACHE FILEPATH "A Python with pytest, PyTorch and the other packages that ./dev test installs")

# Tests run side by side, so threads that spin while they wait would take the others' cores.
# Packages are installed without bytecode, so the first test that imports one must keep it.
set(environment OMP_WAIT_POLICY=PASSIVE PYTHONPATH=${PROJECT_BINARY_DIR}/python
  LANEWISE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache PYTHONDONTWRITEBYTECODE=
  PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/bytecode)

# A test is skipped if it has no such Python, if pytest selects no case (5), or if all are skipped.
function(lanewise_pytest name)
  add_test(NAME python/${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND sh -c "test -x \"$0\" || { echo \"SKIPPED ${name} - no $0\"; exit 5; }
                   exec \"$0\" -m pytest -q -rs --no-fold-skipped \"$@\""
            ${LANEWISE_TEST_PYTHON} ${ARGN})
  set_tests_properties(python/${name} PROPERTIES
    ENVIRONMENT "${environment}"
    SKIP_RETURN_CODE 5
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ (deselected|warnings?))* in ")
endfunction()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  get_filename_component(name ${file} NAME_WE)
  lanewise_pytest(${name} ${file} -m "not gpu")
endforeach()
lanewise_pytest(gpu ${CMAKE_CURRENT_SOURCE_DIR} -m gpu)
