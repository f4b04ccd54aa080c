"""Where a line that is added after `target()` is still read."""

import pytest

from launcher.analysis.fixes.dialects.cmake_blocks import early_return, is_conditional


@pytest.mark.parametrize(
    ("words", "before", "conditional"),
    [
        ("if return endif target", 0, False),
        ("target if if RETURN endif endif", 2, False),
        ("target function return endfunction return", 5, False),
        ("if target return endif", 3, True),
        ("if target else return endif", 0, True),
        ("if else target endif foreach if else return endif endforeach", 5, True),
    ],
)
def test_blocks(words, before, conditional):
    text, line = "".join(f"{word}()\n" for word in words.split()), words.split().index("target") + 1
    assert (early_return(text, line), is_conditional(text, line)) == (before, conditional)
