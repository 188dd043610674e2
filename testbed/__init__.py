"""Data with known answers, and measures of a fit, for the tests and the benchmarks alike."""
