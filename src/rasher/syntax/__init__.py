"""The front end: source to tokens to a tree to standard BQN bytecode, with positions."""
