# find_package(gpubridge [COMPONENTS cuda]) builds plugins for gpubridge without Cargo.
#
# It defines the target gpubridge::headers and the function gpubridge_add_plugin. The component
# `cuda` enables the CUDA language, unless the project already has. See docs/building.md.

if(CMAKE_VERSION VERSION_LESS 3.24)
  set(gpubridge_FOUND FALSE)
  set(gpubridge_NOT_FOUND_MESSAGE "gpubridge needs CMake 3.24 or later; this is ${CMAKE_VERSION}")
  return()
endif()

foreach(_gpubridge_component IN LISTS gpubridge_FIND_COMPONENTS)
  if(NOT _gpubridge_component MATCHES "^(host|cuda)$"
     AND gpubridge_FIND_REQUIRED_${_gpubridge_component})
    set(gpubridge_FOUND FALSE)
    set(gpubridge_NOT_FOUND_MESSAGE
        "gpubridge has no component `${_gpubridge_component}`, only host and cuda")
    return()
  endif()
endforeach()

if(NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(CXX)
endif()
set(gpubridge_host_FOUND TRUE)

if(DEFINED gpubridge_FIND_REQUIRED_cuda AND NOT CMAKE_CUDA_COMPILER_LOADED)
  include("${CMAKE_CURRENT_LIST_DIR}/gpubridgeCuda.cmake")
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
  elseif(gpubridge_FIND_REQUIRED_cuda)
    set(gpubridge_FOUND FALSE)
    string(CONCAT gpubridge_NOT_FOUND_MESSAGE
        "nvcc is not in CUDAToolkit_ROOT, CUDA_HOME, CUDA_PATH, .sdk/cuda, PATH or "
        "/usr/local/cuda. Install CUDA 12 or later and set CUDA_HOME.")
    return()
  endif()
endif()
set(gpubridge_cuda_FOUND "${CMAKE_CUDA_COMPILER_LOADED}")

if(NOT TARGET gpubridge::headers)
  cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH _gpubridge_root)
  add_library(gpubridge::headers INTERFACE IMPORTED)
  target_include_directories(gpubridge::headers INTERFACE "${_gpubridge_root}/cpp/include")
  target_compile_features(gpubridge::headers INTERFACE cxx_std_17)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/gpubridgePlugin.cmake")
