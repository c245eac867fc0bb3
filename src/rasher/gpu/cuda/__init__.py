"""NVIDIA GPUs, through CuPy and NVRTC."""
