import base64
import subprocess
import sys

import pytest

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")
pytest.importorskip("matplotlib")


class Notebook:
    def __init__(self, name):
        self.kernel, self.client = manager.start_new_kernel(kernel_name=name)

    def run(self, code, on_output=lambda: None):
        """The reply's status, and the content of the outputs by their kind."""
        outputs = {}

        def note(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])
            if message["msg_type"] == "stream":
                on_output()

        return self.client.execute_interactive(code, timeout=60, output_hook=note)["content"][
            "status"
        ], outputs

    def result(self, code):
        status, outputs = self.run(code)
        assert status == "ok", outputs
        return outputs["execute_result"][0]["data"]["text/plain"]

    def error(self, code, **options):
        status, outputs = self.run(code, **options)
        assert status == "error"
        return "\n".join(outputs["error"][0]["traceback"])

    def picture(self, code):
        return base64.b64decode(self.run(code)[1]["display_data"][0]["data"]["image/png"])

    def complete(self, code):
        reply = self.client.complete(code, reply=True, timeout=60)["content"]
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]


@pytest.fixture
def start(tmp_path, monkeypatch):
    for name in "JUPYTER_DATA_DIR", "IPYTHONDIR":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    started = []
    yield lambda name: started.append(Notebook(name)) or started[-1]
    for notebook in started:
        notebook.client.stop_channels()
        notebook.kernel.shutdown_kernel(now=True)


def test_the_kernel(start):
    subprocess.run([sys.executable, "-m", "rasher.jupyter", "install"], check=True)
    notebook = start("rasher")
    assert notebook.result("total←+´↕5\n# A note\n⟨total, 'a'⟩") == "⟨ 10 'a' ⟩"
    assert notebook.run('•Out "é"')[1]["stream"] == [{"name": "stdout", "text": "é\n"}]
    assert notebook.run("# Nothing")[0] == "ok"
    assert notebook.error("1‿2+↕3").endswith("1‿2+↕3\n     ^")
    assert notebook.result("{𝕩=0 ? 0; 1+𝕊𝕩-1} 1e5") == "100000"
    assert notebook.complete("𝕩\\r") == ["𝕩↑"]
    assert notebook.complete("1+tot") + notebook.complete("•math.LogF") == ["1+total", "•math.LogFact"]
    assert (
        "Take" in notebook.client.inspect("2↑x", 2, reply=True, timeout=60)["content"]["data"]["text/plain"]
    )
    assert "Interrupted" in notebook.error(
        '⊢•_while_ 1 •Out "go"', on_output=notebook.kernel.interrupt_kernel
    )
    assert notebook.result("total") == "10"
    assert notebook.picture("•Plot ×˜↕9").startswith(b"\x89PNG")


def test_kernel_messages_are_valid_and_bounded(start):
    subprocess.run([sys.executable, "-m", "rasher.jupyter", "install"], check=True)
    notebook = start("rasher")
    assert notebook.client.kernel_info(reply=True, timeout=60)["content"]["supported_features"] == []
    for code_point in 0xD800, 0xDC80:
        text = f'"a"∾@+{code_point}'
        assert notebook.result(text) == '"a\ufffd"'
        assert notebook.run(f"•Out {text}")[1]["stream"] == [{"name": "stdout", "text": "a\ufffd\n"}]
        assert "a\ufffd" in notebook.error(f"({text})!0")
    for code in "↕1e6", "⋈↕1e6", "1e3‿1e3⥊0.123", "1e6⥊'a'", '1e5⥊<"word"', "↕1e3‿1e3", "1e6‿0⥊0":
        text = notebook.result(code)
        assert len(text) < 100_000 and "leading elements" in text
    assert notebook.result("↕1e6").startswith("⟨ 0 1 2 3 ")
    assert notebook.result("↕1e4").endswith(" 9998 9999 ⟩")
    assert len(notebook.error("(↕1e6)!0")) < 300_000
    assert [notebook.result("exported⇐1") for _ in range(2)] == ["{exported⇐}"] * 2


def test_magics_refuse_ambiguous_names(start):
    notebook = start("python3")
    notebook.run("%load_ext rasher\nx, X, my_data, myData, count = 1, 2, 3, 4, 0")
    for name, candidates in ("x", "X or x"), ("mydata", "myData or my_data"), ("{𝕊: x} 0", "X or x"):
        assert f"could mean Python's {candidates}" in notebook.error(f"%bqn count↩1 ⋄ {name}")
    assert notebook.result("count") == "0"
    assert notebook.result("%bqn {x←𝕩 ⋄ x+1} 5") == "6"
    assert notebook.result("del X\n%bqn x") == "1"
    assert notebook.result("%bqn x←8") == "8"
    # BQN's own assignment under a second spelling leaves one current variable.
    notebook.run("%bqn total_sum←1")
    notebook.run("%bqn totalSum+↩1")
    assert notebook.result("%bqn total_sum") == "2"
    assert notebook.result("%bqn ⋈↕1e6") == "<rasher.Array of shape (1,)>"


def test_the_magics(start):
    notebook = start("python3")
    notebook.run("%load_ext rasher\nimport numpy as np\nmy_data = np.arange(4); X = 7; scale = 2")
    assert notebook.result("%%bqn\nF←{scale×𝕩}\nx←x+1\nsums←+`myData") == "⟨ 0 1 3 6 ⟩"
    assert notebook.result("F(3), sums[-1], X, x, type(my_data).__name__") == "(6, 6, 7, 8, 'ndarray')"
    assert notebook.result("scale = 5; my_data[0] = 9\ny = %bqn {F 𝕩} ⊑my_data\ny") == "45"
    assert notebook.result("%bqn {np←𝕩 ⋄ np} 1") == "1"
    assert "np is not shared" in notebook.error("%bqn np")
    assert notebook.error("%bqn 1‿2+↕3").startswith("Error: +:")
    assert notebook.picture("%bqn •Plot sums").startswith(b"\x89PNG")
