"""Builds upstream's manual, which runs its examples, with Rasher and with CBQN, and compares the pages.

python tests/upstream/manual_examples.py CBQN BQN_CHECKOUT
"""

import difflib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# An error, or the result of `•CurrentError` that names a primitive.
ERROR = re.compile(r"""<span class='Error'>.*?</span>|(?<=\n)"[^\w\s"]𝕩?: [^\n]*𝕩[^\n]*"(?=\n)""", re.DOTALL)


def page(command, checkout, source):
    """The lines of a page, with the wording of its errors left out."""
    name = source.relative_to(checkout)
    subprocess.run([*command, "md.bqn", name], cwd=checkout, check=True, stdout=subprocess.DEVNULL)
    built = checkout / "docs" / name.with_name(name.name.replace("README", "index")).with_suffix(".html")
    return ERROR.sub("(error)", built.read_text("utf-8")).splitlines()


def main(cbqn, original):
    pages = differing = 0
    with tempfile.TemporaryDirectory() as scratch:
        checkout = shutil.copytree(original, Path(scratch, "BQN"), ignore=shutil.ignore_patterns(".git"))
        for folder in "doc", "help", "tutorial":
            for source in sorted((checkout / folder).glob("*.md")):
                expected = page([cbqn], checkout, source)
                found = page([sys.executable, "-m", "rasher"], checkout, source)
                pages += 1
                if found != expected:
                    differing += 1
                    changes = difflib.unified_diff(expected, found, "CBQN", source.name, n=1, lineterm="")
                    print(*changes, sep="\n")
    print(f"Of {pages} pages, {differing} differ")
    return differing > 0 or pages == 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
