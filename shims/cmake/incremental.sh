# shellcheck shell=sh
# The first step of each build. Under `inkdry run`, or inside another build, the check has been made already.
if [ -z "${INKDRY_RUN-}${INKDRY_ACTION-}" ] && [ "${INKDRY_DISABLE-}" != 1 ] && [ -x '@quoted_watch@' ] && cd ../..; then
  '@quoted_watch@' step "$PPID" || : # a broken installation must not stop the build
fi
