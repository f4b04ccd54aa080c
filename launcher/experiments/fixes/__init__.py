"""Shows that fixes work: `inkdry check --prove` forces each bad order in a scratch copy, and then applies the fix."""
