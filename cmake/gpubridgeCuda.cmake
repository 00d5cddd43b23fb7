# Points CMake at a CUDA SDK. Include it before the CUDA language is enabled.
if(CMAKE_CUDA_COMPILER_LOADED)
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.24)

function(_gpubridge_find_nvcc)
  if(CMAKE_CUDA_COMPILER)
    return()
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    find_program(nvcc "$ENV{CUDACXX}" NO_CACHE REQUIRED)
  else()
    set(suffixes bin nvidia/cu13/bin)
    set(named ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
    if(named)
      list(GET named 0 root)
      find_program(nvcc nvcc PATHS "${root}" PATH_SUFFIXES ${suffixes} NO_DEFAULT_PATH NO_CACHE)
      if(NOT nvcc)
        message(FATAL_ERROR "${root} has no bin/nvcc. Point CUDAToolkit_ROOT, CUDA_HOME or "
                            "CUDA_PATH at CUDA 12 or later, or unset it to search the usual places.")
      endif()
    else()
      find_program(nvcc nvcc NO_CACHE PATH_SUFFIXES ${suffixes}
                   HINTS "${CMAKE_SOURCE_DIR}/.sdk/cuda"
                         "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.sdk/cuda"
                   PATHS /usr/local/cuda /opt/cuda)
    endif()
  endif()
  if(nvcc)
    set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "The CUDA compiler" FORCE)
  endif()
endfunction()

# NVIDIA's wheels keep their libraries in lib/, where their nvcc does not look, and have no
# unversioned names, which `-lcublas` and FindCUDAToolkit both need.
function(_gpubridge_adapt_to_wheels)
  file(REAL_PATH "${CMAKE_CUDA_COMPILER}" nvcc)
  cmake_path(SET folder NORMALIZE "${nvcc}/../../lib")
  file(GLOB runtimes "${folder}/libcudart.so.*")
  if(NOT runtimes OR EXISTS "${folder}/libcudart.so")
    return()
  endif()

  set(links "${CMAKE_BINARY_DIR}/gpubridge-cuda-names")
  file(MAKE_DIRECTORY "${links}")
  file(GLOB libraries "${folder}/lib*.so.*")
  foreach(library IN LISTS libraries)
    if(library MATCHES "/lib([^/]+)\\.so\\.[0-9]+$")
      file(CREATE_LINK "${library}" "${links}/lib${CMAKE_MATCH_1}.so" SYMBOLIC)
      set(CUDA_${CMAKE_MATCH_1}_LIBRARY "${library}" CACHE FILEPATH "A library of the CUDA SDK")
    endif()
  endforeach()
  set(CUDA_CUDART "${CUDA_cudart_LIBRARY}" CACHE FILEPATH "The shared CUDA runtime")
  # Older versions of CMake identify the compiler without the initial flags.
  string(JOIN ":" search_path "${folder}" $ENV{LIBRARY_PATH})
  set(ENV{LIBRARY_PATH} "${search_path}")
  set(CMAKE_CUDA_FLAGS_INIT "${CMAKE_CUDA_FLAGS_INIT} \"-L${folder}\" \"-L${links}\"" PARENT_SCOPE)
  set(CMAKE_LIBRARY_PATH ${CMAKE_LIBRARY_PATH} "${folder}" "${links}" PARENT_SCOPE)
  set(CMAKE_BUILD_RPATH ${CMAKE_BUILD_RPATH} "${folder}" PARENT_SCOPE)
endfunction()

_gpubridge_find_nvcc()
if(CMAKE_CUDA_COMPILER)
  _gpubridge_adapt_to_wheels()
endif()

# CMake's own default is one old architecture.
if(NOT "$ENV{GPUBRIDGE_CUDA_ARCHS}" STREQUAL "")
  string(REGEX REPLACE "[, ]+" ";" CMAKE_CUDA_ARCHITECTURES "$ENV{GPUBRIDGE_CUDA_ARCHS}")
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES all-major CACHE STRING "The GPU architectures to build for")
endif()
cmake_policy(POP)
