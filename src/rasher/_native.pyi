"""The shared library that the build makes from the compiled modules and the kernels."""

MODULES: frozenset[str]
