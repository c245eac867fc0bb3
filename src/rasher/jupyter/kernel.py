"""The Jupyter kernel. A cell is a program, or one of the REPL's commands."""

from __future__ import annotations

import base64
import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ipykernel.kernelbase import Kernel
from jupyter_client.jsonutil import json_default

import rasher
from rasher.repl.completion import completions
from rasher.repl.keymap import KEYMAP
from rasher.repl.loop import run_line
from rasher.repl.manual import help_text
from rasher.repl.reading import is_open
from rasher.runtime import safepoint
from rasher.runtime.errors import BQNError, Stop
from rasher.system import plot
from rasher.system.evaluation import interactive_context, report
from rasher.system.preview import format_preview, truncate_text
from rasher.vm.loader import Session

Reply = dict[str, Any]


def _pack_message(content: object) -> bytes:
    """JSON in UTF-8. That cannot encode a surrogate, which BQN allows, so each becomes U+FFFD."""
    text = json.dumps(content, default=json_default, ensure_ascii=False, allow_nan=False)
    return re.sub("[\ud800-\udfff]", "\ufffd", text).encode()


class RasherKernel(Kernel):  # type: ignore[misc]
    implementation, implementation_version = "rasher", rasher.__version__
    banner = f"Rasher {rasher.__version__}. Type \\ and a key, then Tab, for a glyph; )help lists them."

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # The output streams send through this session too.
        self.session.pack = _pack_message
        self.language_info = {"name": "bqn", "mimetype": "text/x-bqn", "file_extension": ".bqn"}
        self.context = interactive_context("(cell)", Session())
        # The kernel's other threads need the GIL to send output, and to answer while a cell runs.
        safepoint.start_ticking()
        plot.draw_with(self.send_plot)

    @property
    def kernel_info(self) -> Reply:
        """The base class advertises a debugger and subshells, which this kernel does not implement."""
        return {**super().kernel_info, "supported_features": []}

    def publish(self, kind: str, content: Reply) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self.session.send(self.iopub_socket, kind, content, self.request)

    def send_plot(self, draw: Callable[[Any], None]) -> None:
        picture = base64.b64encode(plot.as_png(draw)).decode()
        self.publish("display_data", {"data": {"image/png": picture, "text/plain": "(plot)"}, "metadata": {}})

    def send_result(self, value: object) -> None:
        if value is not None:
            data = {"text/plain": format_preview(value)}
            self.publish(
                "execute_result", {"execution_count": self.execution_count, "data": data, "metadata": {}}
            )

    async def do_execute(self, code: str, silent: bool, *others: Any, **options: Any) -> Reply:
        self.request = self.get_parent()
        for stream in sys.stdout, sys.stderr:
            stream.set_parent(self.request)  # type: ignore[union-attr]
        reply = {
            "status": "ok",
            "execution_count": self.execution_count,
            "payload": [],
            "user_expressions": {},
        }
        show = (lambda value: None) if silent else self.send_result
        try:
            safepoint.on_deep_stack(lambda: run_line(code, self.context, show))
            return reply
        except SystemExit:
            return reply | {"payload": [{"source": "ask_exit", "keepkernel": False}]}
        except Stop as stop:
            name = "BQNError" if isinstance(stop, BQNError) else "Interrupted"
            text, message = report(stop), stop.message
        except (Exception, KeyboardInterrupt) as failure:
            # Without a reply, the front end would wait for this cell forever.
            name, message = type(failure).__name__, str(failure)
            text = f"{name}: {message}"
        lines, error = truncate_text(text).split("\n"), {"ename": name, "evalue": truncate_text(message)}
        self.publish("error", error | {"traceback": lines})
        return {"status": "error", "execution_count": self.execution_count, **error, "traceback": lines}

    async def do_complete(self, code: str, cursor_pos: int) -> Reply:
        line = code[:cursor_pos].rpartition("\n")[2]
        if line[-2:-1] == "\\" and line[-1] in KEYMAP:
            typed, matches = 2, [KEYMAP[line[-1]]]
        elif line.endswith("\\"):
            typed, matches = 1, [glyph for glyph in KEYMAP.values() if glyph != " "]
        else:
            typed, matches = completions(line, self.context)
        span = {"cursor_start": cursor_pos - typed, "cursor_end": cursor_pos}
        return {"status": "ok", "matches": matches, **span, "metadata": {}}

    async def do_inspect(self, code: str, cursor_pos: int, *others: Any, **options: Any) -> Reply:
        """Describes the glyph before the cursor, or else the one after it."""
        for glyph in code[max(cursor_pos - 1, 0) : cursor_pos + 1]:
            with suppress(BQNError):
                return {
                    "status": "ok",
                    "found": True,
                    "data": {"text/plain": help_text(glyph)},
                    "metadata": {},
                }
        return {"status": "ok", "found": False, "data": {}, "metadata": {}}

    async def do_is_complete(self, code: str) -> Reply:
        return {"status": "incomplete", "indent": ""} if is_open(code) else {"status": "complete"}
