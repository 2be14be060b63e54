# Each header in calls/ is a library call; see Call.h. A static archive would drop an object that
# only registers itself, so the registries are compiled from lists that are written here.
file(GLOB definitions CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/calls calls/*.h)
file(GLOB ZEROCC_CPU_CALLS CONFIGURE_DEPENDS cpu/calls/*.cpp)
file(GLOB ZEROCC_CUDA_CALLS CONFIGURE_DEPENDS cuda/calls/*.cpp)

foreach(header ${definitions})
  cmake_path(GET header STEM title)
  string(REGEX REPLACE "([a-z0-9])([A-Z])" "\\1_\\2" name ${title})
  string(TOLOWER ${name} name)

  if(NOT ${CMAKE_CURRENT_SOURCE_DIR}/cpu/calls/${title}.cpp IN_LIST ZEROCC_CPU_CALLS)
    message(FATAL_ERROR "The call ${name} has no CPU kernel: add kernels/cpu/calls/${title}.cpp")
  endif()
  set(on_cuda false)
  if(${CMAKE_CURRENT_SOURCE_DIR}/cuda/calls/${title}.cpp IN_LIST ZEROCC_CUDA_CALLS)
    set(on_cuda true)
    string(APPEND cuda_calls "ZEROCC_CALL(${title}, \"${name}\")\n")
  endif()

  string(APPEND headers "#include \"kernels/calls/${header}\"\n")
  string(APPEND calls "ZEROCC_CALL(${title}, \"${name}\", ${on_cuda})\n")
endforeach()

file(CONFIGURE OUTPUT CallHeaders.inc CONTENT "${headers}")
file(CONFIGURE OUTPUT Calls.inc CONTENT "${calls}")
file(CONFIGURE OUTPUT CudaCalls.inc CONTENT "${cuda_calls}")

add_library(ZeroccFmt STATIC Fmt.cpp)

# The definitions, without any kernel. The compiler links this too.
add_library(ZeroccCalls STATIC Call.cpp Registry.cpp)
target_link_libraries(ZeroccCalls PUBLIC ZeroccFmt)

add_subdirectory(cpu)
if(ZEROCC_CUDA)
  add_subdirectory(cuda)
endif()
