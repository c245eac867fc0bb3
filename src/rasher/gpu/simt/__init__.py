"""What GPUs have in common: kernels for groups of threads, and the operations made of them."""
