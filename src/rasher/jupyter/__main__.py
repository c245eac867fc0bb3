"""`python -m rasher.jupyter install` registers the kernel, and Jupyter starts it with `run`."""

import argparse
import json
import sys
from pathlib import Path

from rasher.system.file_writes import write_file


def _install(prefix: str | None) -> None:
    from jupyter_client.kernelspec import KernelSpecManager

    kernels = Path(prefix, "share", "jupyter", "kernels") if prefix else KernelSpecManager().user_kernel_dir
    directory = Path(kernels, "rasher").absolute()
    directory.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "rasher.jupyter", "run", "{connection_file}"]
    specification = {"argv": command, "display_name": "BQN (Rasher)", "language": "bqn"}
    write_file(str(directory / "kernel.json"), [json.dumps(specification).encode()])
    print(f"Installed the kernel in {directory}")


def _run(connection_file: str) -> None:
    from ipykernel.kernelapp import IPKernelApp

    from rasher.jupyter.kernel import RasherKernel

    IPKernelApp.launch_instance(["-f", connection_file], kernel_class=RasherKernel)


def main() -> None:
    parser = argparse.ArgumentParser("python -m rasher.jupyter", description="Rasher's Jupyter kernel.")
    commands = parser.add_subparsers(dest="command", required=True)
    install = commands.add_parser("install", help="register the kernel, by default for this user")
    install.add_argument("--prefix", help="register it under this folder")
    install.add_argument(
        "--sys-prefix",
        dest="prefix",
        action="store_const",
        const=sys.prefix,
        help="in this Python environment",
    )
    commands.add_parser("run", help="what Jupyter calls").add_argument("connection_file")
    # Some front ends add options of their own.
    options = parser.parse_known_args()[0]
    try:
        if options.command == "run":
            _run(options.connection_file)
        else:
            _install(parser.parse_args().prefix)
    except ModuleNotFoundError as missing:
        sys.exit(f"{missing.name} is not installed; it comes with Rasher's jupyter extra")
    except OSError as failure:
        sys.exit(str(failure))


main()
