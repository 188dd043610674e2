"""The passes over tiles.

`products`, `transpose` and `nonlinearities` are the inner loops. Each other file holds a pass: a kernel that
shares the tiles out as tasks, adds up their sums, and takes off what the padding has added. `registry` says
which request each one answers.
"""
