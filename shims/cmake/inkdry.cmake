# CMake includes this file before each project() call. It runs from a copy in the build directory, so that the directory
# still builds and reconfigures once inkdry has been uninstalled or moved.
foreach(_inkdry_file IN LISTS INKDRY_PROJECT_INCLUDE_BEFORE)
  include("${_inkdry_file}")
endforeach()
if(COMMAND _inkdry_install)
  return()
endif()

function(_inkdry_install)
  set(copy "${CMAKE_BINARY_DIR}/.cmake/inkdry")
  get_filename_component(prefix "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.." ABSOLUTE)
  if(NOT CMAKE_CURRENT_FUNCTION_LIST_DIR MATCHES "/\\.cmake/inkdry$")
    set(INKDRY_PREFIX "${prefix}" CACHE PATH "Where inkdry is installed" FORCE)
    set(CMAKE_PROJECT_INCLUDE_BEFORE "${copy}/inkdry.cmake" CACHE FILEPATH
      "Wraps every command with inkdry; remove it to stop that" FORCE)
  endif()
  # The build tool runs CMake again when one of the originals changes or disappears.
  set(share "${INKDRY_PREFIX}/share/inkdry")
  foreach(name inkdry.cmake wrap.cmake restore.cmake incremental.cmake incremental.sh launch.sh step.sh)
    if(EXISTS "${share}/${name}")
      configure_file("${share}/${name}" "${copy}/${name}" COPYONLY)
    endif()
  endforeach()
endfunction()

_inkdry_install()
include("${CMAKE_BINARY_DIR}/.cmake/inkdry/wrap.cmake")
