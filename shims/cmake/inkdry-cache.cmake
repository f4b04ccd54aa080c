# `inkdry cmake` gives this file to `cmake -C`, after the user's own arguments. It has every later run of CMake in the
# build directory include inkdry.cmake. CMAKE_PROJECT_INCLUDE and CMAKE_PROJECT_TOP_LEVEL_INCLUDES stay the user's.
if(NOT CMAKE_PROJECT_INCLUDE_BEFORE MATCHES "/inkdry\\.cmake$" AND DEFINED CMAKE_PROJECT_INCLUDE_BEFORE)
  set(INKDRY_PROJECT_INCLUDE_BEFORE "${CMAKE_PROJECT_INCLUDE_BEFORE}" CACHE STRING
    "The user's own CMAKE_PROJECT_INCLUDE_BEFORE, which inkdry includes" FORCE)
endif()
set(CMAKE_PROJECT_INCLUDE_BEFORE "${CMAKE_CURRENT_LIST_DIR}/inkdry.cmake" CACHE FILEPATH "" FORCE)

# Each variable that is set now is remembered. An empty value forgets it.
foreach(_inkdry_name $ENV{INKDRY_REMEMBER})
  set(${_inkdry_name} "$ENV{${_inkdry_name}}" CACHE STRING "Used by builds whose environment does not set it" FORCE)
endforeach()

# The File API tells where each target is defined.
file(WRITE "${CMAKE_BINARY_DIR}/.cmake/api/v1/query/client-inkdry/codemodel-v2" "")
