# A CPU kernel in C, built with direct calls and with calls through the GOT.
foreach(calls plt no-plt)
  add_custom_command(OUTPUT ${calls}.o DEPENDS HostKernel.c VERBATIM
    COMMAND ${CMAKE_C_COMPILER} -O1 -fPIC -f${calls} -fno-stack-protector -U_FORTIFY_SOURCE
            -c ${CMAKE_CURRENT_SOURCE_DIR}/HostKernel.c -o ${calls}.o)
endforeach()
add_custom_target(host_kernels DEPENDS plt.o no-plt.o)

lanewise_test(runtime-test SOURCES *.cpp LINKS lanewise_runtime)
add_dependencies(runtime-test host_kernels)
target_compile_definitions(runtime-test PRIVATE HOST_KERNELS="${CMAKE_CURRENT_BINARY_DIR}")

# The mock driver is built from the Toolkit's header, so it checks the runtime's own declarations
# against it. The test links it as libcuda.so.1, which is then what dlopen finds.
find_path(CUDA_HEADER_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADER_DIR)
  file(STRINGS ${CUDA_HEADER_DIR}/cuda.h has_tensor_maps REGEX cuTensorMapEncodeTiled)
endif()
if(has_tensor_maps)
  add_library(mock_cuda SHARED cuda/MockDriver.cpp)
  target_include_directories(mock_cuda SYSTEM PUBLIC ${CUDA_HEADER_DIR})
  set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
  lanewise_test(mock-cuda-test SOURCES cuda/CudaTest.cpp LINKS lanewise_runtime mock_cuda)
else()
  message(STATUS "No cuda.h from CUDA 12 or later: skipping the tests on a mock driver")
endif()

# The runtime prefers a HIP that is already loaded, as this one is.
add_library(mock_hip SHARED hip/MockHip.cpp)
set_target_properties(mock_hip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
lanewise_test(mock-hip-test SOURCES hip/HipTest.cpp LINKS lanewise_runtime mock_hip)
