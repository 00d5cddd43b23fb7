# gpubridge_add_plugin(<name>
#     [SOURCES <file>...]       # built for the host and, if that language is enabled, for CUDA
#     [HOST_SOURCES <file>...]  # built for the host only
#     [CUDA_SOURCES <file>...]  # built for CUDA only, and ignored without it
#     [CPP_SOURCES <file>...]   # ordinary C++, built once, which the others can call
#     [LINK <library>...])      # static ones are linked whole, and shared ones always loaded
#
# Makes lib<name>.so, which a gpubridge program loads by path. <name> is an ordinary MODULE
# library: its include folders, definitions and options reach the sources of every platform.
include_guard(GLOBAL)
cmake_policy(VERSION 3.24)

function(gpubridge_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;HOST_SOURCES;CUDA_SOURCES;CPP_SOURCES;LINK")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "gpubridge_add_plugin: put `${arg_UNPARSED_ARGUMENTS}` after SOURCES, "
                        "HOST_SOURCES, CUDA_SOURCES, CPP_SOURCES or LINK")
  endif()

  cmake_path(SET support NORMALIZE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../cpp/library")
  add_library(${name} MODULE "${support}/library.cc" ${arg_CPP_SOURCES})
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS "${support}/exports.map")
  target_link_options(${name} PRIVATE
      "$<HOST_LINK:LINKER:--version-script=${support}/exports.map,-Bsymbolic,--enable-new-dtags>")
  # Sanitizers leave their runtime for the program to supply.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    target_link_options(${name} PRIVATE "$<HOST_LINK:LINKER:--no-undefined>")
  endif()
  target_link_libraries(${name} PRIVATE gpubridge::headers)
  _gpubridge_link(${name} ${arg_LINK})

  if(arg_SOURCES OR arg_HOST_SOURCES)
    _gpubridge_add_host(${name} ${arg_SOURCES} ${arg_HOST_SOURCES})
    # So that their generated headers exist in time, and their headers count as the system's.
    target_link_libraries(${name}_host PRIVATE gpubridge::headers ${arg_LINK})
  endif()
  if(CMAKE_CUDA_COMPILER_LOADED AND (arg_SOURCES OR arg_CUDA_SOURCES))
    _gpubridge_add_cuda(${name} "${arg_SOURCES}" "${arg_CUDA_SOURCES}")
  endif()
endfunction()

function(_gpubridge_link name)
  set(archives "")
  foreach(library IN LISTS ARGN)
    set(type "")
    if(TARGET "${library}")
      get_target_property(type "${library}" TYPE)
    endif()
    if(library MATCHES "^CUDA::")
      # The SDK's libraries register nothing.
    elseif(type STREQUAL "STATIC_LIBRARY" OR library MATCHES "\\.a$")
      list(APPEND archives "${library}")
    else()
      target_link_options(${name} PRIVATE "$<HOST_LINK:LINKER:--no-as-needed>")
      # So that a plugin and the libraries that it needs can be deployed as one folder.
      set_property(TARGET ${name} APPEND PROPERTY BUILD_RPATH "$ORIGIN")
      set_property(TARGET ${name} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    endif()
    target_link_libraries(${name} PRIVATE "${library}")
  endforeach()
  # Unlike $<LINK_LIBRARY>, an override also holds where another library links the same archive.
  if(archives)
    list(JOIN archives "," archives)
    set_property(TARGET ${name} PROPERTY LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,${archives}")
  endif()
endfunction()

# Sets `result` to a file that compiles `source` for one platform. CMake gives each file one
# language, so each platform needs a file of its own.
function(_gpubridge_wrap result name platform extension source)
  cmake_path(ABSOLUTE_PATH source NORMALIZE)
  cmake_path(GET source STEM stem)
  string(MD5 digest "${source}")
  string(SUBSTRING "${digest}" 0 8 digest)
  set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/${name}.${platform}/${stem}-${digest}.${extension}")
  file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include \"@source@\"\n" @ONLY)
  string(TOUPPER "${platform}" platform)
  set_property(SOURCE "${wrapper}" PROPERTY COMPILE_DEFINITIONS GPUBRIDGE_${platform}=1)
  set(${result} "${wrapper}" PARENT_SCOPE)
endfunction()

# The same source defines the same names on every platform, so the host's objects are merged and
# their symbols made local. CUDA's stay as they are, for CMake's device link.
function(_gpubridge_add_host name)
  set(objects ${name}_host)
  add_library(${objects} OBJECT)
  foreach(source IN LISTS ARGN)
    _gpubridge_wrap(wrapper ${name} host cc "${source}")
    target_sources(${objects} PRIVATE "${wrapper}")
  endforeach()
  set_target_properties(${objects} PROPERTIES
      POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS COMPILE_FEATURES)
    set_property(TARGET ${objects} PROPERTY ${property} "$<TARGET_PROPERTY:${name},${property}>")
  endforeach()
  target_compile_options(${objects} PRIVATE -fno-lto "$<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>")

  set(merged "${CMAKE_CURRENT_BINARY_DIR}/${name}.host/merged-$<CONFIG>.o")
  add_custom_command(
      OUTPUT "${merged}"
      COMMAND "${CMAKE_LINKER}" -r --force-group-allocation -o "${merged}"
              "$<TARGET_OBJECTS:${objects}>"
      COMMAND "${CMAKE_OBJCOPY}" --wildcard "--localize-symbol=*" "${merged}"
      DEPENDS ${objects} "$<TARGET_OBJECTS:${objects}>"
      COMMENT "Merging the host objects of ${name}"
      COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${name} PRIVATE "${merged}")
endfunction()

function(_gpubridge_add_cuda name portable cuda_only)
  set(extensions "")
  foreach(source IN LISTS portable cuda_only)
    set(extension cc)
    if(source IN_LIST portable OR source MATCHES "\\.cu$")
      set(extension cu)
    endif()
    _gpubridge_wrap(wrapper ${name} cuda ${extension} "${source}")
    target_sources(${name} PRIVATE "${wrapper}")
    list(APPEND extensions ${extension})
  endforeach()
  if("cc" IN_LIST extensions)
    target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()
  # CMake links the CUDA runtime only into targets that have a CUDA source.
  if(NOT "cu" IN_LIST extensions)
    set(empty "${CMAKE_CURRENT_BINARY_DIR}/${name}.cuda/runtime.cu")
    file(CONFIGURE OUTPUT "${empty}" CONTENT "")
    target_sources(${name} PRIVATE "${empty}")
  endif()
  target_compile_features(${name} PRIVATE cuda_std_17)
endfunction()
