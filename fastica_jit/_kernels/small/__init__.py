"""A whole small fit in compiled code, on the kernels of the large one and by the same `rules`.

These files avoid NumPy's array expressions, each of which takes Numba longer to compile than a page of loops.
"""
