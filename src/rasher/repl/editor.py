"""The line editor, for a terminal."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.shortcuts import CompleteStyle

import rasher
from rasher.offload import settings
from rasher.repl.completion import completions
from rasher.repl.keymap import KEYMAP
from rasher.repl.loop import PROMPT
from rasher.repl.reading import classified, is_open, statements
from rasher.runtime import host, threads
from rasher.system.context import Context

# The terminal's own palette, so that the colours suit a light or a dark background.
_COLOURS = {
    "comment": "ansibrightblack",
    "string": "ansiblue",
    "unclosed": "ansiblue",
    "number": "ansired",
    "function": "ansigreen",
    "modifier1": "ansimagenta",
    "modifier2": "ansiyellow",
    "punctuation": "ansicyan",
}


class _Colours(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        lines: list[StyleAndTextTuples] = [[]]
        for kind, token in classified(document.text):
            for index, piece in enumerate(token.split("\n")):
                lines += [[]] * (index > 0)
                lines[-1].append((_COLOURS.get(kind, ""), piece))
        return lines.__getitem__


class _Names(Completer):
    def __init__(self, context: Context) -> None:
        self.context = context

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed, names = completions(document.current_line_before_cursor, self.context)
        return (Completion(name, -typed) for name in names)


def _bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("\\", "<any>")
    def _glyph(event: KeyPressEvent) -> None:
        if len(event.data) == 1 and event.data.isprintable():
            event.current_buffer.insert_text(KEYMAP.get(event.data, event.data))

    @bindings.add("enter", filter=~is_searching)
    def _enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if is_open(statements(buffer.text)[-1]):
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    return bindings


def _report_history_error(path: str, error: OSError) -> None:
    print(f"History is not saved: {path}: {error.strerror}", file=sys.stderr)


class _AppendedHistory(FileHistory):
    """Sessions share the file by appending. A failed append is undone, and does not end the session."""

    def store_string(self, string: str) -> None:
        old_size = None
        try:
            with open(self.filename, "ab") as file:
                old_size = file.tell()
            super().store_string(string)
        except OSError as error:
            if old_size is not None:
                with suppress(OSError):
                    os.truncate(self.filename, old_size)
            _report_history_error(str(self.filename), error)


def _history() -> History:
    path = os.path.join(host.state_folder(), "history")
    try:
        os.makedirs(host.state_folder(), 0o700, exist_ok=True)
        open(path, "a").close()
    except OSError as failure:
        _report_history_error(path, failure)
        return InMemoryHistory()
    return _AppendedHistory(path)


def _header() -> str:
    count = threads.threads()
    threading = f"{count} thread{'s' * (count > 1)}"
    return f"Rasher {rasher.__version__}, {threading}, GPU: {settings.description()}. Type )help for help."


class Editor:
    def __init__(self, context: Context) -> None:
        print(_header())
        self.waiting: list[str] = []
        self.session: PromptSession[str] = PromptSession(
            PROMPT,
            multiline=True,
            prompt_continuation=PROMPT,
            lexer=_Colours(),
            completer=_Names(context),
            complete_while_typing=False,
            complete_style=CompleteStyle.MULTI_COLUMN,
            reserve_space_for_menu=0,
            key_bindings=_bindings(),
            history=_history(),
        )
        # A backslash waits for its key for as long as it takes.
        self.session.app.timeoutlen = None  # type: ignore[assignment]

    def read(self) -> str | None:
        """The next statement, or None after Ctrl-D. A pasted text gives its lines in turn."""
        while not self.waiting:
            sys.stdout.flush()
            try:
                # `threading` may take this thread for the main one, which alone can handle signals.
                self.waiting = statements(self.session.prompt(in_thread=True, handle_sigint=False))
            except KeyboardInterrupt:
                continue
            except EOFError:
                return None
        return self.waiting.pop(0)
