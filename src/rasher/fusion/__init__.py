"""Arithmetic on flat arrays: at once when they are small, and fused over blocks when they are large."""
