#!/bin/sh
# Writes the names in $1 to $2 as a C array, slowly, so that the race is lost every time and not once in fifty.
{
    echo 'static const char *const colours[] = {'
    while read -r name; do
        echo "    \"$name\","
        sleep 0.6
    done <"$1"
    echo '};'
} >"$2"
