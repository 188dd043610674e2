"""All compiled code.

Kernels are serial, release the GIL and allocate nothing; the back ends own threads and memory.
`ir` turns Python formulas into vector instructions, `products`, `transpose` and `nonlinearities`
are the inner loops written with it, and each remaining file is one pass over the samples.
"""
