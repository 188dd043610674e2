"""The quick way for small problems: a compiled attempt, and then the general path's own checks on it.

Everything here works on a stack of problems. A single fit is a stack of one.
"""
