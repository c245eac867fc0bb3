"""BQN on a GPU: exact automatic dispatch, and the tensors of `•gpu`. See docs/gpu-bqn.md."""
