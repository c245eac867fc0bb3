"""The terms that chains are made of, other than sources."""

from typing import Final

from cython import cast, cclass, cfunc, inline, no_gc

from rasher.fusion.attempts import Operation
from rasher.fusion.pending import Term, defer
from rasher.runtime.c import Entry, Raw, Ref, Word, references
from rasher.values.array import Array, is_deferred, resolve
from rasher.values.words import at, drop, is_object, keep

# A chain has this many operations at most.
MAX_WEIGHT: Final[int] = 24


@no_gc
@cclass
class Application(Term):
    """An operation on numbers and arrays, which may be deferred. `w` is NOTHING if it is monadic."""

    op: Operation
    w: Word
    x: Word
    # Whether it is instead the operation's scan of the list `x`.
    scans: bool
    # The attempt to make, and the kind of arguments that it was chosen for.
    entry: Ref[Entry]
    chosen_for: int

    def __dealloc__(self) -> None:
        drop(self.w)
        drop(self.x)


@no_gc
@cclass
class Selection(Term):
    """The elements of a list that bits choose. Only a fold takes it into its chain."""

    mask: Array
    x: Word

    def __dealloc__(self) -> None:
        drop(self.x)


@cfunc
@inline
def term_of(word: Word) -> Term:
    return cast(Term, at(cast(Array, at(word)).owner))


@cfunc
def weight_of(word: Word) -> int:
    return term_of(word).weight if is_deferred(word) else 0


@cfunc
def applied(term: Application, op: Operation, w: Word, x: Word) -> Word:
    """The deferred array of a new term on borrowed arguments."""
    while weight_of(w) + weight_of(x) >= MAX_WEIGHT:
        resolve(w if weight_of(w) > weight_of(x) else x)
    term.op, term.w, term.x, term.weight = op, keep(w), keep(x), weight_of(w) + weight_of(x) + 1
    model = cast(Array, at(x if is_object(x) else w))
    return defer(term, model.rank, model.shape, 0, model.shape)


@cfunc
def _count_uses(word: Word, uses: dict[int, int]) -> int:
    """Count references to deferred arrays from within a chain. The dict lists them innermost first."""
    if not is_deferred(word):
        return 0
    term = term_of(word)
    if word not in uses and isinstance(term, Application):
        _count_uses(cast(Application, term).w, uses)
        _count_uses(cast(Application, term).x, uses)
    uses[word] = cast(int, uses.get(word, 0)) + 1
    return 0


@cfunc
def isolate(root: Word, scans: int) -> int:
    """Run by itself each term that cannot be in a chain with so many scans.

    That includes one whose result is wanted outside the chain too, so that none runs twice.
    """
    uses: dict[int, int] = {}
    _count_uses(root, uses)
    word: Word
    count: int
    left = scans
    for word, count in reversed(uses.items()):
        term = term_of(word)
        apart = isinstance(term, Selection)
        if isinstance(term, Application):
            left -= cast(Application, term).scans
            apart = (word != root and references(cast(Raw, word)) > count) or left < 0
        if apart:
            resolve(word)
            return isolate(root, scans)
    return 0
