"""The algorithms. They reach the samples only through passes, and leave their arithmetic to formulas.

So one source runs in the interpreter, where it drives any back end, and compiled. An `Objective` makes the
passes, a solver proposes a `Step` from each, and the `Driver` decides when to stop. The rows of w are called
components, so that a *row* is always one of the data.
"""
