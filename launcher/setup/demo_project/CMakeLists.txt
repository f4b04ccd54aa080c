cmake_minimum_required(VERSION 3.20)
project(palette C)

add_custom_command(OUTPUT colours.h
  COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/generate.sh ${CMAKE_CURRENT_SOURCE_DIR}/colours.txt colours.h
  DEPENDS generate.sh colours.txt
  VERBATIM)
add_custom_target(colours ALL DEPENDS colours.h)

# The fault: app.c includes colours.h, but nothing says that `app` must wait for `colours`.
add_executable(app app.c)
target_include_directories(app PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
