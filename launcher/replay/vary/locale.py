"""A locale for the `locale` experiment, since build machines often have none but C.

It differs from C as a European language does, and in no other way: it sorts like a dictionary, writes a decimal comma,
and has names of its own for days and months.
"""

import os
import string
from pathlib import Path

from plumbum import CommandNotFound, local

NAME = "de_DE.UTF-8"  # runtimes with locale data of their own, as for Java and JavaScript, go by the name alone
PLACE = "/tmp/inkdry-locale"  # in the tree of a run

_DAYS = ("sol", "lun", "mart", "merc", "iov", "ven", "sat")
_MONTHS = ("ian", "febr", "mart", "apr", "mai", "iun", "iul", "sext", "sept", "oct", "nov", "dec")
_CHARACTERS = range(0x180)


def build_locale(directory: str) -> bool:
    """Compile it into a directory for LOCPATH. False if this machine has no localedef."""
    os.mkdir(directory)
    Path(directory, "charmap").write_text(_charmap())
    Path(directory, "source").write_text(_source())
    try:
        # The categories that are left out get defaults, with warnings and a status that is not 0.
        local["localedef"].run(["-c", "-f", "./charmap", "-i", "./source", f"./{NAME}"], retcode=None, cwd=directory)
    except CommandNotFound:
        return False
    return Path(directory, NAME, "LC_COLLATE").exists()


def _symbol(code: int) -> str:
    return f"<U{code:04X}>"


def _charmap() -> str:
    rows = (f"{_symbol(code)} {''.join(f'/x{byte:02x}' for byte in chr(code).encode())}" for code in _CHARACTERS)
    head = "<code_set_name> UTF-8\n<escape_char> /\n<mb_cur_min> 1\n<mb_cur_max> 6\nCHARMAP"
    return "\n".join([head, *rows, "END CHARMAP\n"])


def _collation() -> list[str]:
    """Letters first, whatever their case; then case, lower first; then punctuation."""
    rows = ["order_start forward;forward;forward"]
    for code in _CHARACTERS:
        if chr(code) not in string.ascii_letters + string.digits:
            rows.append(f"{_symbol(code)} {'IGNORE;IGNORE;' + _symbol(code) if code < 0x80 else ''}")
    for letter in string.digits + string.ascii_lowercase:
        for form in dict.fromkeys((letter, letter.upper())):
            rows.append(f"{_symbol(ord(form))} {_symbol(ord(letter))};{_symbol(ord(form))};{_symbol(ord(form))}")
    return [*rows, "UNDEFINED", "order_end"]


def _source() -> str:
    def names(words: tuple[str, ...], ending: str) -> str:
        return ";".join(f'"{word}{ending}"' for word in words)

    categories = {
        "LC_CTYPE": [],
        "LC_COLLATE": _collation(),
        "LC_NUMERIC": ['decimal_point ","', 'thousands_sep "."', "grouping 3;3"],
        "LC_TIME": [
            *(f"abday {names(_DAYS, '')}", f"day {names(_DAYS, 'is')}"),
            *(f"abmon {names(_MONTHS, '')}", f"mon {names(_MONTHS, 'ius')}"),
            *('d_t_fmt "%a %d %b %Y %T"', 'd_fmt "%d.%m.%Y"', 't_fmt "%T"', 'am_pm "";""', 't_fmt_ampm ""'),
        ],
    }
    return "".join("\n".join([name, *rows, f"END {name}\n"]) for name, rows in categories.items())
