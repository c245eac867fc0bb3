"""Lays out an ELF object as one block that runs at any page, so that loading it needs no LLVM."""

import struct
from typing import NamedTuple

_RELOCATIONS, _SYMBOLS, _PROGRAM_BITS = 4, 2, 1
_LOADED = 2
# x86-64's PC32 and PLT32, and AArch64's PREL32.
_RELATIVE = (2, 4, 261)
_BRANCHES = (282, 283)
_PAGE_OF = 275
# AArch64's low twelve bits of an address, with the scale of the instruction that takes them.
_WITHIN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def _patched(kind: int, old: int, target: int, place: int) -> int:
    if kind in _RELATIVE:
        return target - place
    if kind in _BRANCHES:
        return old | (target - place) >> 2 & 0x3FFFFFF
    if kind == _PAGE_OF:
        pages = (target >> 12) - (place >> 12)
        return old | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    return old | (target & 0xFFF) >> _WITHIN_PAGE[kind] << 10


def flat_image(elf: bytes) -> tuple[bytes, int]:
    """The block, and where `entry` is in it. The object may refer to nothing outside itself."""
    (table,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    sections = [_Section(*row) for row in struct.iter_unpack("<IIQQQQIIQQ", elf[table : table + 64 * count])]

    def contents(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    image, starts = bytearray(), {}
    for number, section in enumerate(sections):
        if section.type == _PROGRAM_BITS and section.flags & _LOADED:
            image += bytes(-len(image) % max(1, section.alignment))
            starts[number] = len(image)
            image += contents(section)
    listing = next(section for section in sections if section.type == _SYMBOLS)
    names = contents(sections[listing.link])
    symbols = [
        (names[name:].partition(b"\0")[0], starts[home] + value if home in starts else None)
        for name, _, _, home, value, _ in struct.iter_unpack("<IBBHQQ", contents(listing))
    ]
    for section in sections:
        if section.type == _RELOCATIONS and section.info in starts:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
                name, target = symbols[symbol]
                if target is None:
                    raise ValueError(f"the code refers to {name.decode()}")
                place = starts[section.info] + offset
                (old,) = struct.unpack_from("<I", image, place)
                struct.pack_into("<I", image, place, _patched(kind, old, target + addend, place) & 0xFFFFFFFF)
    return bytes(image), dict(symbols)[b"entry"] or 0
