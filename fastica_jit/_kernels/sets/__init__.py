"""Kernels for a stack of data sets, such as frequency bins. Each vector lane works on a set of its own.

Samples are in blocks of shape (blocks, samples, channels, LANES). Matrices have the sets as their last axis.
"""
