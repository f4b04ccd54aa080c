# LLVM's layout in small: the build is configured here, and takes its projects from beside this directory.
cmake_minimum_required(VERSION 3.20)
project(LLVM C)

foreach(name IN LISTS LLVM_ENABLE_PROJECTS)
  add_subdirectory(../${name} tools/${name})
endforeach()
