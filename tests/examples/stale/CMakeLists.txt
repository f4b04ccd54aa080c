cmake_minimum_required(VERSION 3.20)
project(stale C)

# The fault: ops.td includes base.td, and the rule does not list it.
add_custom_command(OUTPUT ops.h
  COMMAND cc -E -P -x c ${CMAKE_SOURCE_DIR}/ops.td -o ops.h
  DEPENDS ops.td)
add_executable(app app.c ops.h)
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
