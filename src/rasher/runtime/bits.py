"""Packed bits, least significant first, in storage that is a whole number of 64-bit words."""

from cython import NULL, cast, cfunc, inline, nogil

from rasher.runtime.c import Bytes, Kernel, Words, memcpy, memset, trailing_zeros, u64
from rasher.runtime.table import family

shift_words: Kernel = family("shift_words")[0].run
_other_word: Kernel = family("other_word")[0].run


@cfunc
@inline
@nogil
def low_mask(count: int) -> u64:
    """The lowest `count` bits, from 1 to 64."""
    return ~cast(u64, 0) >> (64 - count)


@cfunc
@inline
@nogil
def read_bits(data: Bytes, start: int, count: int) -> u64:
    """From 1 to 64 bits."""
    words: Words = cast(Words, data) + (start >> 6)
    offset: int = start & 63
    value: u64 = words[0] >> offset
    if offset + count > 64:
        value |= words[1] << (64 - offset)
    return value & low_mask(count)


@cfunc
@inline
@nogil
def write_bits(data: Bytes, start: int, count: int, value: u64) -> None:
    """From 1 to 64 bits. `value` has no others set."""
    words: Words = cast(Words, data) + (start >> 6)
    offset: int = start & 63
    mask: u64 = low_mask(count)
    words[0] = (words[0] & ~(mask << offset)) | (value << offset)
    if offset + count > 64:
        words[1] = (words[1] & ~(mask >> (64 - offset))) | (value >> (64 - offset))


@cfunc
@nogil
def copy_bits(target: Bytes, at: int, source: Bytes, start: int, count: int) -> None:
    head = count if count <= 64 else -at & 63
    if head:
        write_bits(target, at, head, read_bits(source, start, head))
    at, start, count = at + head, start + head, count - head
    out = cast(Words, target) + (at >> 6)
    if count >= 64 and start & 7 == 0:
        memcpy(out, source + (start >> 3), count >> 6 << 3)
    elif count >= 64:
        shift_words(out, NULL, cast(Words, source) + (start >> 6), count >> 6, start & 63)
    if count & 63:
        done = count & -64
        write_bits(target, at + done, count & 63, read_bits(source, start + done, count & 63))


@cfunc
@nogil
def fill_bits(target: Bytes, at: int, count: int, value: bool) -> None:
    ones: u64 = -cast(u64, value)
    head = count if count <= 64 else -at & 63
    if head:
        write_bits(target, at, head, ones & low_mask(head))
    at, count = at + head, count - head
    if count:
        memset(target + (at >> 3), 255 if value else 0, count >> 6 << 3)
    if count & 63:
        write_bits(target, at + (count & -64), count & 63, ones & low_mask(count & 63))


@cfunc
@nogil
def find_bit(data: Bytes, start: int, end: int, value: bool) -> int:
    """The first position from `start` that holds `value`, or else `end`."""
    flip: u64 = cast(u64, value) - 1
    while start < end:
        word = (cast(Words, data)[start >> 6] ^ flip) >> (start & 63)
        if word:
            return min(end, start + trailing_zeros(word))
        start = (start | 63) + 1
        if end - start > 256:
            start += _other_word(NULL, NULL, data + (start >> 3), (end - start) >> 6, flip) << 6
    return end
