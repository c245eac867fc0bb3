"""A word that borrows a temporary outlives it, since Cython frees the object as soon as the word is made."""

import ast
from pathlib import Path


def is_call_of(node, *names):
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) in names


def test_no_word_borrows_the_result_of_a_call():
    found = []
    for path in (Path(__file__).parents[1] / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if is_call_of(node, "lend", "peek"):
                lent = node.args[0]
                while is_call_of(lent, "cast"):
                    lent = lent.args[1]
                if isinstance(lent, ast.Call):
                    found.append(f"{path.name}:{node.lineno}")
    assert not found
