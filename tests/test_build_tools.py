import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from transcripts import check

ROOT = Path(__file__).parents[1]


def test_return_from_a_compiled_handler_without_a_traceback():
    check('""⊑⚇¯1 2 → ⟨⟩')


def test_free_threaded_python_is_refused():
    code = "import sysconfig; sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1; import setup"
    process = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 1 and "free-threaded Python" in process.stderr


CHECKED_CALL = "  t1 = f(x); if (unlikely(t1 == ((Word)-1LL))) __PYX_ERR(0, 1, error)\n"


def remove_checks(code):
    linking = runpy.run_path(str(ROOT / "buildtools" / "linking.py"))
    return linking["with_attempts"](code)


def test_attempt_removes_the_check_of_its_own_call():
    actual = remove_checks(CHECKED_CALL * 2 + "  r = RASHER_ATTEMPT(t1);\n")
    assert actual == CHECKED_CALL + "  t1 = f(x);\n  r = (t1);\n"


@pytest.mark.parametrize(
    "code", ["  t1 = g(x);\n  r = RASHER_ATTEMPT(t1);\n", "  r = RASHER_ATTEMPT(g(x));\n"]
)
def test_attempt_refuses_a_call_without_a_check(code):
    with pytest.raises(ValueError, match=r"`attempt` needs a call that can fail.*g\(x"):
        remove_checks(CHECKED_CALL + code)
