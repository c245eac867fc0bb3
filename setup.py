"""Build configuration that pyproject.toml cannot express."""

import os
import sys
import sysconfig

from setuptools import Extension, setup

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(
        "Rasher cannot be built for a free-threaded Python: its allocator and reference counts need the GIL. "
        "Use a standard build of Python 3.11 or later."
    )

sys.path.insert(0, os.path.dirname(__file__))

from buildtools.extension import BuildNative

# The launcher that installers write for an entry point imports `re`, which takes as long as all of
# Rasher's start-up. Only Windows needs that launcher.
windows = os.name == "nt"

setup(
    ext_modules=[Extension("rasher._native", sources=[])],
    cmdclass={"build_ext": BuildNative},
    scripts=[] if windows else ["scripts/rasher"],
    entry_points={"console_scripts": ["rasher = rasher.cli.main:main"] if windows else []},
)
