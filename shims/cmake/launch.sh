#!/bin/sh
# Stands for the launcher in a build directory where a symlink to it will not do.
launcher='@quoted_launcher@'
if [ -x "$launcher" ] || [ "${INKDRY_GUARD-@guard@}" = refuse ]; then
  exec "$launcher" "$@"
fi
exec "$@"
