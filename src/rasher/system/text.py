"""Text as bytes: UTF-8, and lines. Long text is converted in pieces, with a safepoint for each."""

from codecs import utf_8_decode
from typing import Final

from cython import NULL, address, cast, ccall, cfunc, inline, nogil

from rasher.kernels.kinds import C8
from rasher.primitives.arguments import as_list
from rasher.primitives.take import cells_from
from rasher.runtime.c import (
    Bytes,
    PyBytes_FromStringAndSize,
    PyMemoryView_FromMemory,
    PyUnicode_KIND,
    Text,
    memcpy,
    trailing_zeros,
    u64,
)
from rasher.runtime.errors import BQNError, Refusal
from rasher.runtime.memory import buffer_address, heap, out_of_memory
from rasher.runtime.safepoint import poll
from rasher.system.packing import ANY, packed
from rasher.values.array import Array, element, is_array, item, new_list, put, wrap
from rasher.values.bridge import make_string, text_of
from rasher.values.elements import convert_on_threads, copy
from rasher.values.function import Primitive, named
from rasher.values.storage import BOXED
from rasher.values.words import at

# The bytes or characters between two safepoints.
_PIECE: Final[int] = 1 << 20
# The bytes that are checked for ASCII at a time.
_BLOCK: Final[int] = 1 << 14
_READ_ONLY: Final[int] = 0x100


@ccall
def decode(data: bytes, what: str) -> str:
    return decode_part(data, what, 0, 0)


@ccall
def decode_part(data: bytes, what: str, bytes_before: int, lines_before: int) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as failure:
        byte, line = bytes_before + failure.start, lines_before + len(data[: failure.start + 1].splitlines())
        raise BQNError(f"{what} is not UTF-8: see byte {byte}, on line {line}") from None


def decoded(data: memoryview, what: str, start: int = 0) -> Array:
    try:
        return _decoded(data[start:])
    except UnicodeDecodeError:
        # This fails too, and names the place.
        return make_string(decode(bytes(data), what))


@cfunc
def _decoded(data: object) -> Array:
    pieces: list[str] = []
    size: int = len(cast(memoryview, data))
    done: int = 0
    length: int = 0
    width: int = 1
    while done < size:
        end = min(size, done + _PIECE) + poll()
        piece, used = utf_8_decode(cast(memoryview, data)[done:end], "surrogatepass", end == size)
        pieces.append(piece)
        done, length, width = done + used, length + len(piece), max(width, PyUnicode_KIND(piece))
    if len(pieces) == 1:
        return make_string(pieces[0])
    result = new_list(C8 + (width >> 1), length)
    while pieces:
        part = make_string(pieces.pop())
        length -= part.size + poll()
        copy(result, length, part, 0, part.size)
    return result


@ccall
def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def encoded(x: object) -> list[bytes]:
    """A string as UTF-8, in pieces."""
    if type(x) is not Array or cast(Array, x).rank != 1:
        raise Refusal("𝕩 must be a string")
    text, pieces = cast(Array, x), []
    for start in range(0, text.size, _PIECE):
        piece = text_of(cells_from(text, start + poll(), min(_PIECE, text.size - start)))
        if piece is None:
            raise Refusal("𝕩 must be a string")
        pieces.append(encode(piece))
    return pieces


@ccall
def byte_list(data: object) -> Array:
    """From any contiguous buffer of bytes."""
    result = new_list(C8, len(cast(memoryview, data)))
    convert_on_threads(result.data, C8, buffer_address(data), C8, result.size)
    return result


@cfunc
@inline
def _copied(start: Bytes, size: int) -> Array:
    result = new_list(C8, size)
    memcpy(result.data, start, size)
    return result


@ccall
def as_bytes(x: object) -> bytes:
    """A list of characters below 256, or of integers from ¯128 to 255."""
    data = packed(as_list(x, "the bytes"), 8, ANY)
    return PyBytes_FromStringAndSize(cast(Text, data.data), data.size)


@cfunc
@inline
@nogil
def _line_end(data: Bytes, index: int, size: int) -> int:
    ones: u64 = ~cast(u64, 0) // 255
    word: u64 = 0
    while index < size:
        if index + 8 <= size:
            memcpy(address(word), data + index, 8)
            # The lowest bit that this leaves is in the first byte below 14.
            word = (word - 14 * ones) & ~word & 128 * ones
            if word == 0:
                index += 8
                continue
            index += trailing_zeros(word) >> 3
        if data[index] == ord("\n") or data[index] == ord("\r"):
            break
        index += 1
    return index


@cfunc
@nogil
def _is_ascii(data: Bytes, size: int) -> bool:
    seen: u64 = 0
    word: u64 = 0
    for index in range(size >> 3):
        memcpy(address(word), data + 8 * index, 8)
        seen |= word
    for index in range(size & -8, size):
        seen |= data[index]
    return seen & 128 * (~cast(u64, 0) // 255) == 0


def split_lines(text: memoryview, what: str, start: int) -> Array:
    """Lines of UTF-8 that end in LF, CRLF or CR."""
    data = buffer_address(text)
    size: int = len(text)
    # The bytes before this are known to be ASCII, if they are in the line at hand.
    plain: int = 0
    checked: int = 0
    lines = new_list(BOXED, 16)
    count: int = 0
    while start < size:
        end = _line_end(data, start, min(size, start + _PIECE)) + poll()
        while end < size and data[end] != ord("\n") and data[end] != ord("\r"):
            end = _line_end(data, end, min(size, end + _PIECE)) + poll()
        if start >= checked:
            checked = min(size, start + _BLOCK)
            plain = checked if _is_ascii(data + start, checked - start) else 0
        if count == lines.size:
            longer = new_list(BOXED, 2 * count)
            memcpy(longer.data, lines.data, 8 * count)
            lines.size, lines = 0, longer
        if end <= plain or (end - start < _PIECE and _is_ascii(data + start, end - start)):
            line = _copied(data + start, end - start)
        else:
            try:
                line = _decoded(text[start:end])
            except UnicodeDecodeError:
                line = decoded(text, what)
        put(lines, count, wrap(line))
        count += 1
        start = end + 1 + (end + 1 < size and data[end] == ord("\r") and data[end + 1] == ord("\n"))
    lines.size = count
    return lines


@cfunc
def _joined_latin1(lines: Array) -> Array | None:
    """Each line and a line feed, if all are stored as bytes."""
    size: int = lines.size
    for index in range(lines.size):
        poll()
        word = element(lines, index)
        if not is_array(word) or cast(Array, at(word)).kind != C8 or cast(Array, at(word)).rank != 1:
            return None
        size += cast(Array, at(word)).size
    result = new_list(C8, size)
    out = result.data
    for index in range(lines.size):
        poll()
        line = cast(Array, at(element(lines, index)))
        memcpy(out, line.data, line.size)
        out[line.size] = ord("\n")
        out += line.size + 1
    return result


def join_lines(x: object) -> list[bytes]:
    lines = as_list(x, "𝕩")
    if (joined := _joined_latin1(lines)) is not None:
        return encoded(joined)
    pieces: list[bytes] = []
    data = bytearray()
    size: int = 0
    for index in range(lines.size):
        poll()
        text = text_of(item(lines, index))
        if text is None:
            raise Refusal("each line must be a string")
        data += encode(text)
        data.append(ord("\n"))
        if len(data) >= _PIECE or index == lines.size - 1:
            pieces.append(bytes(data))
            size, data = size + len(data), bytearray()
            if size > heap.limit:
                raise out_of_memory()
    return pieces


@cfunc
def _to_utf8(x: object) -> object:
    pieces = encoded(x)
    result = new_list(C8, sum(map(len, pieces)))
    end: int = result.size
    while pieces:
        piece: bytes = pieces.pop()
        end -= len(piece) + poll()
        memcpy(result.data + end, buffer_address(piece), len(piece))
    return result


@cfunc
def _from_utf8(x: object) -> object:
    data = packed(as_list(x, "the bytes"), 8, ANY)
    return decoded(PyMemoryView_FromMemory(cast(Text, data.data), data.size, _READ_ONLY), "•FromUTF8: 𝕩")


TO_UTF8 = named("•ToUTF8", Primitive(), _to_utf8, NULL)
FROM_UTF8 = named("•FromUTF8", Primitive(), _from_utf8, NULL)
