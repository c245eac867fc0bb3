"""Compiles hot blocks and loops. docs/architecture.md explains the parts."""
