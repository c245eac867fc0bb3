"""Kernels on whole words of bits, and on bytes whatever they stand for."""

from rasher.kernels.expression import Type, bit, i64, u8, u64
from rasher.kernels.llvm import Module, Variable, literal
from rasher.kernels.vectors import as_word, choose, copy_bytes, first_set, lanes_of, least, spans

_LINE = 64


def stream(module: Module) -> str:
    """Copy `n` bytes past the caches, so that the lines written are not read first."""
    f = module.function()
    module.declarations["nontemporal"] = "!0 = !{i32 1}"
    head = least(f, f.value("ptrtoint ptr %out to i64", i64) * -1 & (_LINE - 1), f.n)
    with f.when(head > 0):
        copy_bytes(f, "%out", "%x", head)
    index = Variable(f, head)
    with f.steps(index, f.n, _LINE) as i:
        line, place = f.load("%x", u8, i, _LINE), f.element("%out", u8, i)
        f.statement(f"store {line}, ptr {place}, align {_LINE}, !nontemporal !0")
    with f.when(index.get() < f.n):
        copy_bytes(f, f.element("%out", u8, index.get()), f.element("%x", u8, index.get()), f.n - index.get())
    return f.finish()


def shift_words(module: Module) -> str:
    """Write `n` words that start `extra` bits, from 1 to 63, into `x`."""
    f = module.function()
    offset, later = f.cast(f.extra, u64), f.element("%x", u64, literal(i64, 1))
    for span in spans(f, f.n, lanes_of(module, u64)):
        span.store(span.load("%x", u64) >> offset | span.load(later, u64) << (offset * -1 & 63), "%out")
    return f.finish()


def other_word(module: Module) -> str:
    """Returns the position of the first word that is not `extra`, or `n`."""
    f = module.function()
    usual, index, lanes = f.cast(f.extra, u64), f.counter(), lanes_of(module, u64)
    with f.forever() as done:
        f.leave_unless(index.get() <= f.n - 4 * lanes, done)
        f.leave_unless(~f.any_set(f.load("%x", u64, index.get(), 4 * lanes) ^ usual), done)
        index.set(index.get() + 4 * lanes)
    for span in spans(f, f.n - index.get(), lanes):
        hits = as_word(f, span.load(f.element("%x", u64, index.get()), u64).ne(usual) & span.present())
        with f.when(hits.ne(0)):
            f.returns(index.get() + span.index + first_set(f, hits))
    return f.finish(f.n)


def scan_parity(module: Module) -> str:
    """The running parity of `n` words, from the bit at `w`, with each result word's `extra` bits inverted."""
    f = module.function()
    carry, lanes = Variable(f, f.cast(f.load("%w", u8), i64) * -1), 4 * lanes_of(module, i64)
    for span in spans(f, f.n, lanes):
        words = span.load("%x", i64)
        for level in range(6):
            words = words ^ words << (1 << level)
        odd = as_word(f, words < 0)
        for level in range(lanes.bit_length() - 1):
            odd = odd ^ odd << (1 << level)
        flips = f.reinterpret(f.cast(odd << 1 ^ carry.get(), Type("bits", lanes)), bit, lanes)
        span.store(choose(f, flips, ~words, words) ^ f.extra, "%out")
        carry.set(carry.get() ^ odd << (64 - lanes) >> 63)
    return f.finish()


def families(module: Module) -> dict[str, list[str]]:
    return {shape.__name__: [shape(module)] for shape in (stream, shift_words, other_word, scan_parity)}
