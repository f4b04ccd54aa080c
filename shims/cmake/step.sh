# shellcheck shell=sh
# Sourced in front of each command of a CMake rule. A launcher in that place would miss redirects and the rest of a
# pipeline, and break `cd` and `VAR=1 command`. So the launcher runs this shell's whole command line instead.
# The step that looks for stale outputs runs in CMakeFiles/inkdry, and needs no launcher.
if [ "${INKDRY_STEP-}" != $$ ] && [ "${INKDRY_DISABLE-}" != 1 ] && [ "${PWD%/CMakeFiles/inkdry}" = "$PWD" ] &&
  { [ -x '@quoted_launcher@' ] || [ "${INKDRY_GUARD-@guard@}" = refuse ]; }; then
  '@quoted_launcher@' --step "${OLDPWD-}"
  exit
fi
