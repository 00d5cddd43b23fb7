# A linear classifier, as a team might have had it for years: a CUDA library and its CPU twin.
cmake_minimum_required(VERSION 3.18)
project(classifier CXX)
option(CLASSIFIER_CUDA "Build the CUDA classifier too" ON)

add_library(classifier STATIC src/cpu_classifier.cc)
add_library(classifier::classifier ALIAS classifier)
target_include_directories(classifier PUBLIC include)
target_compile_features(classifier PUBLIC cxx_std_17)

if(CLASSIFIER_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(classifier PRIVATE src/cuda_classifier.cu src/softmax.cu)
  target_compile_features(classifier PRIVATE cuda_std_17)
  set_target_properties(classifier PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
  target_link_libraries(classifier PRIVATE CUDA::cublas)
endif()
