# Has each build begin with a check for outputs that are stale for a reason that the build tool does not know.
function(_inkdry_wait_for_check directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets inkdry-check)
  foreach(target IN LISTS targets)
    add_dependencies("${target}" inkdry-check)
  endforeach()
  get_property(subdirectories DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    _inkdry_wait_for_check("${subdirectory}")
  endforeach()
endfunction()

function(_inkdry_add_check)
  set(home "${CMAKE_BINARY_DIR}/CMakeFiles/inkdry")
  string(REPLACE "'" "'\\''" quoted_watch "${INKDRY_PREFIX}/share/inkdry/inkdry-watch")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/incremental.sh" "${home}/check.sh" @ONLY)
  add_custom_target(inkdry-check COMMAND /bin/sh ../../CMakeFiles/inkdry/check.sh WORKING_DIRECTORY "${home}"
    COMMENT "Looking for stale outputs")
  if(CMAKE_GENERATOR MATCHES "Ninja")
    # Ninja brings its manifest up to date before it looks at any other file. With no command this is a phony rule, which
    # only waits for the check, so CMake is not run again and `ninja -n` still works.
    file(CONFIGURE OUTPUT "${home}/checked" CONTENT "")
    add_custom_command(OUTPUT "${home}/checked" DEPENDS inkdry-check)
    add_custom_target(inkdry-checked DEPENDS "${home}/checked")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${home}/checked")
  else()
    _inkdry_wait_for_check("${CMAKE_SOURCE_DIR}")
  endif()
endfunction()

_inkdry_add_check()
