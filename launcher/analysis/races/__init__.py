"""Finds the accesses that the plan leaves unordered, and works out the fewest edges that would order them.

`order` knows what the plans guarantee, `writers` who makes each file, and `accesses` what each action needed.
`conflicts` and `directories` set the three against each other. `edges` chooses the cure, and `explain` words it.
"""
