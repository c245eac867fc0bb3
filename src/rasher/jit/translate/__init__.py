"""Turns a snapshot into LLVM IR. This runs in the compiling process, and sees no live values."""
