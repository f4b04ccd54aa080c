"""The experiments of `inkdry check`, which run commands: they settle its doubts, and try its fixes."""
