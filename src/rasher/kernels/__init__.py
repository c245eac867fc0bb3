"""The kernel language: scalar operations, loop shapes, and their LLVM back end."""
