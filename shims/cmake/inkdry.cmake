# Wraps every compile, link and custom command of a build directory. `inkdry cmake` has CMake include this file after
# each project() call, through CMAKE_PROJECT_INCLUDE's sibling for the top level or CMAKE_PROJECT_INCLUDE itself.
