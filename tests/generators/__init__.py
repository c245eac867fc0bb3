"""Seeded generators of BQN programs, for `random_programs.py`.

Each module has `generate(seed, portable)`, which returns a program and a reference program. The reference
gives the same result by a route that avoids what is under test, and is run with every optimiser off.
A `portable` program also gives that result in CBQN.
"""
