#!/bin/sh
# Installs inkdry from this checkout into a private venv, and links its two programs into PREFIX/bin.
set -eu

usage() {
    cat <<'END'
usage: install.sh [--prefix DIR] [--demo]

  --prefix DIR  Install into DIR/bin and DIR/lib/inkdry; the default is ~/.local
  --demo        Then run `inkdry demo`

PYTHON names the Python to use (3.11 or newer), and CC the C compiler.
Missing system packages are installed when this runs as root, and named otherwise.
END
}

fail() {
    printf 'install.sh: %s\n' "$2" >&2
    exit "$1"
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# Prints the first Python, 3.11 or newer, that has the given modules. The system's is preferred, since the venv lasts
# only as long as its Python does, and other users can read that one.
python_with() {
    modules=$1
    set -- /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11
    [ -z "${PYTHON:-}" ] || set -- "$PYTHON"
    for candidate; do
        if "$candidate" -I -c "import sys, $modules; sys.exit(sys.version_info < (3, 11))" 2>/dev/null; then
            printf '%s\n' "$candidate"
            return 0
        fi
    done
    return 1
}

compiles() {
    # shellcheck disable=SC2086 # CC may hold options
    printf '#include <stdio.h>\n#include <linux/seccomp.h>\n' | ${CC:-cc} -E - >/dev/null 2>&1
}

# Adds a package to $missing, by its name for apt-get, for dnf, and for any other system.
lack() {
    case $manager in
        apt-get) missing="$missing $1" ;;
        dnf) missing="$missing $2" ;;
        *) missing="$missing $3" ;;
    esac
}

find_missing() {
    missing=
    if ! python_with ensurepip >/dev/null; then
        if python=$(python_with sys); then
            lack "$("$python" -I -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')" python3-pip python-venv
        elif [ -n "${PYTHON:-}" ]; then
            fail 1 "PYTHON=$PYTHON is not Python 3.11 or newer"
        elif have python3; then
            lack python3.11-venv python3.11 'python>=3.11'
        else
            lack python3-venv python3 'python>=3.11'
        fi
    fi
    if ! compiles; then
        [ -z "${CC:-}" ] || fail 1 "CC=$CC cannot compile C with the headers of the C library and of Linux"
        lack 'gcc libc6-dev' 'gcc glibc-devel' 'gcc libc-headers linux-headers'
    fi
    if $demo; then
        have cmake || lack cmake cmake cmake
        have ninja || have make || lack ninja-build ninja-build ninja
    fi
}

install_missing() {
    [ -n "$manager" ] || fail 1 "please install these, and run this again:$missing"
    [ "$(id -u)" = 0 ] || fail 1 "system packages are missing; run this first: sudo $manager install$missing"
    printf 'Installing system packages:%s\n' "$missing"
    [ "$manager" != apt-get ] || apt-get -qq update || :
    # shellcheck disable=SC2086 # a list
    DEBIAN_FRONTEND=noninteractive "$manager" install -q -y $missing ||
        fail 1 "$manager could not install$missing; inkdry needs a C compiler, and Python 3.11 or newer with venv"
    find_missing
    [ -z "$missing" ] || fail 1 "still missing:$missing; set PYTHON to a Python 3.11 or newer if the system's is older"
}

prefix=${HOME:+$HOME/.local}
demo=false
while [ $# -gt 0 ]; do
    case $1 in
        --prefix) [ $# -gt 1 ] || fail 2 '--prefix needs a directory'; prefix=$2; shift ;;
        --prefix=*) prefix=${1#*=} ;;
        --demo) demo=true ;;
        -h | --help) usage; exit 0 ;;
        *) fail 2 "unknown argument $1; see install.sh --help" ;;
    esac
    shift
done
case $prefix in
    '') fail 2 '--prefix needs a directory' ;;
    *:*) fail 2 'a prefix with a colon in it cannot go on PATH; choose another' ;;
    \~ | \~/*) prefix=$HOME${prefix#\~} ;; # no shell expands it in --prefix=~/dir
    /*) ;;
    *) prefix=$PWD/$prefix ;;
esac

[ "$(uname -s)" = Linux ] || fail 1 'inkdry runs only on Linux'
checkout=$(dirname -- "$(readlink -f -- "$0")")
[ -d "$checkout/launcher" ] || fail 1 'run this script from a checkout of inkdry'

manager=
for candidate in dnf apt-get; do
    if have "$candidate"; then manager=$candidate; fi
done
find_missing
[ -z "$missing" ] || install_missing

for directory in "$prefix/bin" "$prefix/lib/inkdry"; do
    { mkdir -p -- "$directory" 2>/dev/null && [ -w "$directory" ]; } ||
        fail 1 "cannot write to $directory; choose another place with --prefix"
done
prefix=$(cd -- "$prefix" && pwd)
venv=$prefix/lib/inkdry

printf 'Installing inkdry into %s\n' "$venv"
# A venv that works is kept, so an upgrade that fails leaves the old version in use.
"$venv/bin/python" -I -c 'import sys, pip; sys.exit(sys.prefix == sys.base_prefix)' 2>/dev/null ||
    "$(python_with ensurepip)" -I -m venv --clear "$venv" || fail 1 "cannot make a venv in $venv"
if ! said=$(PIP_USER=0 "$venv/bin/python" -I -m pip install --quiet --no-input "$checkout" 2>&1); then
    printf '%s\n' "$said" >&2
    fail 1 'pip could not install inkdry; its reason is above'
fi
for program in inkdry inkdry-launch; do
    ln -sfn -- "$venv/bin/$program" "$prefix/bin/$program"
done
{ mkdir -p -- "$prefix/share/man/man1" && ln -sfn -- "$venv/share/man/man1/inkdry.1" "$prefix/share/man/man1/inkdry.1"; } ||
    printf 'The man page stays in %s\n' "$venv/share/man"

printf 'Installed %s as %s\n' "$("$prefix/bin/inkdry" --version)" "$prefix/bin/inkdry"
case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'To put it on your PATH: export PATH="%s:%s"\n' "$prefix/bin" "\$PATH" ;;
esac
if $demo; then
    printf '\n'
    exec "$prefix/bin/inkdry" demo
fi
