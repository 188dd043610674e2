"""The passes for PyTorch's tensors on NVIDIA's GPUs, in Triton. Only they import either library."""
