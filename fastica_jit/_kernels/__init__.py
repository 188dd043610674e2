"""All compiled code.

Kernels are serial, release the GIL and seldom allocate. `ir` turns Python formulas into vector
instructions, and `products`, `transpose` and `nonlinearities` are the inner loops written with it. Each
other file holds a pass: its kernel, and a class that gives it its buffers and undoes its padding. `registry`
lists them. `small` is a whole fit, made of those kernels.
"""
