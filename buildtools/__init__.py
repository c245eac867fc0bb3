"""The build: stages the compiled modules for Cython, and links them with the kernels."""
