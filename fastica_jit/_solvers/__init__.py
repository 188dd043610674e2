"""The algorithms, on small matrices in NumPy. They reach the samples only through `_passes`."""
