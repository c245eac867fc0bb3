"""BQN values: words, arrays, functions and namespaces."""
