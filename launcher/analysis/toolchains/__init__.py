"""Finds mismatches between the compilers, macros and flags of what is linked together.

During a build, `gather` turns files into `facts` in a process of its own. Afterwards `search` derives findings from
the log. The coordinator imports `facts`, `names` and `settings`, so those stay light, and this file empty.
"""
