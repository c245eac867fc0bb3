"""Notebooks: a Jupyter kernel, and magics for IPython."""
