"""`•platform`."""

from __future__ import annotations

import sys

import rasher
from rasher.runtime import host
from rasher.system.arguments import namespace
from rasher.values.bridge import make_string

_USUAL_NAMES = {
    "darwin": "macos",
    "win32": "windows",
    "x86_64": "x86-64",
    "amd64": "x86-64",
    "arm64": "aarch64",
    "": "unknown",
}


def _usual(name: str) -> object:
    return make_string(_USUAL_NAMES.get(name.lower(), name.lower()))


PLATFORM = namespace(
    os=_usual(sys.platform),
    environment=make_string("native"),
    cpu=namespace(arch=_usual(host.architecture())),
    bqn=namespace(impl=make_string("Rasher"), implVersion=make_string(rasher.__version__)),
)
