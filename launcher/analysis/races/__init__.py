"""Finds the accesses that the plan leaves unordered, and works out the fewest edges that would order them.

`order` knows what the plans guarantee, `writers` who makes each file, and `accesses` what each action needed.
`readers`, `clashes` and `directories` set the three against each other, to give `conflicts`. `edges` and `cures` choose
the cure, and `explain` words it. `undeclared` and `byproducts` find what a rule reads and writes without saying so.
"""
