"""Memory, threads, safepoints and the table of built kernels."""
