"""What all the phases share: the pass interface, contrasts, small linear algebra and checks.

A solver never sees the data. It hands a `Request` to the `reduce` of a `Recording` or of `Samples`, which
makes one pass and returns a few small sums.
"""
