"""The back end that is always there: LLVM vector kernels on the thread pool, and BLAS."""
