"""Calling BQN from Python. `rasher` itself offers the public names; see docs/python.md."""
