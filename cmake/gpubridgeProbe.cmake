# gpubridge-build includes this in a project that knows nothing of gpubridge, to learn how a user
# of GPUBRIDGE_TARGET is compiled and linked. The project stays the top level, as it expects.
if(CMAKE_VERSION VERSION_LESS 3.24)
  message(FATAL_ERROR "gpubridge-build needs CMake 3.24 or later; this is ${CMAKE_VERSION}")
endif()
include_guard(GLOBAL)

if(NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(CXX)
endif()

function(_gpubridge_list_libraries result directory)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
  set(libraries "")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(STATIC|SHARED|OBJECT|INTERFACE)_LIBRARY$")
      list(APPEND libraries ${target})
    endif()
  endforeach()
  foreach(child IN LISTS children)
    _gpubridge_list_libraries(more "${child}")
    list(APPEND libraries ${more})
  endforeach()
  set(${result} "${libraries}" PARENT_SCOPE)
endfunction()

function(_gpubridge_add_probe)
  if(NOT TARGET "${GPUBRIDGE_TARGET}")
    _gpubridge_list_libraries(libraries "${CMAKE_SOURCE_DIR}")
    list(JOIN libraries ", " libraries)
    message(FATAL_ERROR "There is no target `${GPUBRIDGE_TARGET}`. The libraries are: ${libraries}")
  endif()
  set(empty "${CMAKE_BINARY_DIR}/gpubridge-empty.cc")
  file(CONFIGURE OUTPUT "${empty}" CONTENT "")

  # Building this builds the target and all that it needs, and gathers an OBJECT library's objects.
  add_library(${GPUBRIDGE_PROBE}_objects STATIC "${empty}")
  # The device link is gpubridge-build's, so that it covers the adapter's code too.
  set_target_properties(${GPUBRIDGE_PROBE}_objects PROPERTIES
      OPTIMIZE_DEPENDENCIES OFF CUDA_RESOLVE_DEVICE_SYMBOLS OFF)
  target_link_libraries(${GPUBRIDGE_PROBE}_objects PUBLIC "${GPUBRIDGE_TARGET}")

  # Never built: gpubridge-build reads its flags through CMake's file API.
  add_executable(${GPUBRIDGE_PROBE} EXCLUDE_FROM_ALL "${empty}")
  target_link_libraries(${GPUBRIDGE_PROBE} PRIVATE ${GPUBRIDGE_PROBE}_objects)
endfunction()

cmake_language(DEFER CALL _gpubridge_add_probe)
