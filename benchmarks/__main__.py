"""The benchmark's command line."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from benchmarks import growth, programs, sweep, workloads


def _count(text: str) -> int:
    """A positive whole number, which may be written as 1e7."""
    number = float(text)
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(number)


def _executable(name: str) -> list[str]:
    path = shutil.which(name)
    if path is None:
        sys.exit(f"{name} is not a program that can be run.")
    return [os.path.abspath(path)]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Times Rasher, and CBQN if $CBQN is its path. A ratio is CBQN's time over ours.",
    )
    suites = parser.add_subparsers()

    def suite(name: str, purpose: str, filters: str, rounds: int, timeout: int) -> argparse.ArgumentParser:
        options = suites.add_parser(name, help=purpose)
        options.add_argument("filters", nargs="*", help=filters)
        options.add_argument(
            "--rounds", type=_count, default=rounds, help="runs of each (default %(default)s)"
        )
        options.add_argument("--timeout", type=float, default=timeout, help="seconds a process (%(default)s)")
        options.add_argument("--rasher", metavar="PROGRAM", help="run this in place of python -m rasher")
        return options

    options = suite("workloads", "expressions by class (the default)", "classes, or parts of names", 2, 120)
    options.add_argument("--table", choices=["shared", "own"], help="only one table's rows")
    options.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios in process")
    options.set_defaults(main=workloads.main)

    options = suite("sweep", "each primitive by type, shape and size", "parts of expressions", 1, 600)
    options.add_argument("--exact", action="store_true", help="filters are whole expressions")
    options.add_argument("--types", nargs="+", choices=list(sweep.TYPES), default=list(sweep.TYPES))
    options.add_argument("--shapes", nargs="+", choices=sweep.SHAPES, default=sweep.SHAPES)
    options.add_argument("--sizes", nargs="+", type=_count, default=sweep.SIZES)
    options.add_argument("--top", type=_count, metavar="N", help="list only the N worst cells")
    options.set_defaults(main=sweep.main)

    options = suite("growth", "step-by-step changes, at n and 10n steps", "parts of names", 2, 10)
    options.add_argument("--steps", type=_count, default=10_000, help="n (default %(default)s)")
    options.set_defaults(main=growth.main)

    options = suite("programs", "public BQN programs", "parts of repository names or arguments", 3, 120)
    options.add_argument("--checkouts", type=Path, metavar="DIR", help="holds a clone of each repository")
    options.add_argument(
        "--table", choices=["programs", "scripts"], default="programs", help="which shared list to run"
    )
    options.set_defaults(main=programs.main)
    return parser


def main() -> int:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] not in ("workloads", "sweep", "growth", "programs", "-h", "--help"):
        arguments.insert(0, "workloads")
    options = _parser().parse_args(arguments)
    commands = [_executable(options.rasher) if options.rasher else [sys.executable, "-m", "rasher"]]
    if peer := os.environ.get("CBQN"):
        commands.append(_executable(peer))
    return 0 if options.main(commands, options) else 1


if __name__ == "__main__":
    sys.exit(main())
