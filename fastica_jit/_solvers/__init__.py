"""The algorithms, on small matrices in NumPy. They reach the samples only through requests.

An `Objective` makes the passes, a solver proposes a `Step` from each, and the `Driver` decides when to stop.
A *stage* runs solvers to improve a `Solution`, and a fit is a list of stages. The rows of w are called
components, so that a *row* is always one of the data.
"""
