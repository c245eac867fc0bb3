"""Runs bytecode as trees of nodes, and defines the modifiers."""
