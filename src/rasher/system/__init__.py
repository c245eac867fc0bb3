"""The • values, and the evaluation of source text that may use them."""
