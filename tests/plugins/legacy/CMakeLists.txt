# Builds tests/legacy and its adapter into libclassify.so, with no Cargo.
cmake_minimum_required(VERSION 3.24)
project(classify CXX)
option(CLASSIFIER_CUDA "Build for CUDA too" ON)
if(CLASSIFIER_CUDA)
  set(platforms cuda)
endif()

find_package(gpubridge 0.1 REQUIRED COMPONENTS host ${platforms})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_subdirectory(../../legacy classifier)
gpubridge_add_plugin(classify
    HOST_SOURCES adapter.cc CUDA_SOURCES adapter.cc LINK classifier)
