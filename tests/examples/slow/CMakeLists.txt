cmake_minimum_required(VERSION 3.20)
project(slow C)
include_directories(${CMAKE_BINARY_DIR})

add_custom_command(OUTPUT arith.h COMMAND echo "int add(void);" > arith.h VERBATIM)
add_custom_target(arith-gen DEPENDS arith.h)
add_custom_command(OUTPUT gpu.h COMMAND sleep 2 COMMAND echo "int launch(void);" > gpu.h VERBATIM)
add_custom_target(gpu-gen ALL DEPENDS gpu.h)
add_custom_target(headers)
add_dependencies(headers arith-gen gpu-gen)

# The waste: arith includes only arith.h, and waits for every header.
add_library(arith arith.c)
add_dependencies(arith headers)
