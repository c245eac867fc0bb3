"""Transactions let any function in `a F↩` update the array in place, without losing its old value.

For the call, the variable is unset and the transaction holds its reference. A reference that only a
transaction can reach is *soft*: it does not prevent a write in place, provided that the write is first
recorded in an undo log. If the call fails or the variable is used, the log rebuilds the old value.

Only writes of less than a whole array consult the log. Other operations see a shared array and copy it,
which does not change their order of growth.
"""

from typing import Annotated, Final

from cython import NULL, address, cast, cfunc, exceptval, inline, nogil, pointer, sizeof

from rasher.runtime import host
from rasher.runtime.c import (
    BLANK,
    Address,
    Raw,
    Ref,
    Struct,
    Word,
    Words,
    attempt,
    free,
    likely,
    malloc,
    memcpy,
    raise_pending,
    references,
    u64,
    unlikely,
)
from rasher.values.array import (
    OWNED,
    VIEW,
    Array,
    element,
    is_array,
    is_writable,
    new_block,
    set_shape,
)
from rasher.values.capacity import overwrite_element, set_length
from rasher.values.storage import BOXED, data_bytes
from rasher.values.words import UNSET, at, drop, keep, replace

# An array of up to this many bytes is copied, which is as fast as logging.
MAX_UNLOGGED_BYTES: Final[int] = 512
# Copying this many bytes costs about as much as an allocated entry. An array is copied once that is cheaper.
_BYTES_PER_ENTRY: Final[int] = 512

# A transaction has storage for this many entries. Later ones are allocated.
_INLINE_ENTRIES: Final[int] = 8

# Bounds on the search for soft references.
_MAX_SOFT_REFERENCES: Final[int] = 8
_MAX_SEARCHED_TRANSACTIONS: Final[int] = 8
_MAX_SEARCHED_ENTRIES: Final[int] = 16
_MAX_SEARCHED_DEPTH: Final[int] = 4
_MAX_SEARCH_STEPS: Final[int] = 1024


class LogEntry(Struct):
    previous: Address
    # The soft reference to the array that was changed.
    slot: Words
    # An element's index and its old value; or the complement of the old length, and the old fill. Owned.
    index: int
    old_value: Word


class SoftReferences(Struct):
    """The state of a search for the references to `target`."""

    target: Word
    expected_count: int
    count: int
    remaining_steps: int
    slots: Annotated[pointer[Words], _MAX_SOFT_REFERENCES]
    transactions: Annotated[pointer[Address], _MAX_SOFT_REFERENCES]


class Transaction(Struct):
    """It lives on the stack of the call that begins it."""

    outer: Address
    # NULL once the transaction has ended.
    variable: Words
    value: Word
    # The soft reference to the function's argument: `value`, or an element nested in it.
    argument_slot: Words
    newest_entry: Address
    entry_count: int
    # Storage for the oldest entries.
    first_entries: Annotated[pointer[LogEntry], _INLINE_ENTRIES]


# The open transactions of all threads, newest first.
newest_transaction: Address = NULL


@cfunc
@inline
@nogil
def benefits_from_transaction(x: Word) -> bool:
    """Whether `x` is an array that is, or may contain one that is, too large to copy for a small update."""
    if not is_array(x):
        return False
    kind: int = cast(Array, at(x)).kind
    return kind == BOXED or (kind < BOXED and data_bytes(kind, cast(Array, at(x)).size) > MAX_UNLOGGED_BYTES)


@cfunc
@inline
@nogil
def begin_transaction(transaction: Ref[Transaction], variable: Words, element_slot: Words) -> None:
    """Unset `variable`. `element_slot` is NULL, or an element that only `variable` reaches."""
    transaction.variable, transaction.value = variable, variable[0]
    transaction.argument_slot = address(transaction.value) if element_slot == NULL else element_slot
    transaction.outer, transaction.newest_entry, transaction.entry_count = newest_transaction, NULL, 0
    cast(pointer[Address], address(newest_transaction))[0] = cast(Address, transaction)
    variable[0] = UNSET


@cfunc
@exceptval(check=False)
def commit_transaction(transaction: Ref[Transaction]) -> None:
    """End a transaction, if it is open. The variable gets the argument as the function has left it."""
    variable, entry = transaction.variable, cast(Ref[LogEntry], transaction.newest_entry)
    if variable == NULL:
        return
    link = cast(pointer[Address], address(newest_transaction))
    while link[0] != cast(Address, transaction):
        link = cast(pointer[Address], address(cast(Ref[Transaction], link[0]).outer))
    link[0], transaction.variable, transaction.newest_entry = transaction.outer, NULL, NULL
    if variable[0] == UNSET:
        variable[0] = transaction.value
    else:
        drop(transaction.value)
    while entry != NULL:
        previous = cast(Ref[LogEntry], entry.previous)
        drop(entry.old_value)
        _free_entry(transaction, entry)
        entry = previous


@cfunc
@inline
@nogil
def _free_entry(transaction: Ref[Transaction], entry: Ref[LogEntry]) -> None:
    if cast(u64, cast(int, entry) - cast(int, transaction)) >= cast(u64, sizeof(Transaction)):
        free(cast(Address, entry))


@cfunc
def abort_transaction(transaction: Ref[Transaction]) -> Word:
    """Roll back after a call has failed, and raise its error."""
    try:
        raise_pending()
    finally:
        _roll_back(transaction)
    return UNSET


@cfunc
def _roll_back(transaction: Ref[Transaction]) -> int:
    """Undo the logged writes, newest first, and end the transaction.

    An array that is in use elsewhere is copied beforehand. With no memory for that, the variable stays unset.
    """
    while transaction.newest_entry != NULL:
        entry = cast(Ref[LogEntry], transaction.newest_entry)
        x, index, old_value = entry.slot[0], entry.index, entry.old_value
        if is_writable(x):
            transaction.newest_entry = entry.previous
            _free_entry(transaction, entry)
            if index >= 0:
                overwrite_element(x, index, old_value)
            else:
                set_length(x, ~index)
                replace(address(cast(Array, at(x)).fill), old_value)
        else:
            try:
                _unshare_array(transaction, x)
            except BaseException:
                if _is_open(transaction):
                    replace(address(transaction.value), UNSET)
                    commit_transaction(transaction)
                raise
        if not _is_open(transaction):
            return 0
    commit_transaction(transaction)
    return 0


@cfunc
@nogil
def _is_open(transaction: Ref[Transaction]) -> bool:
    """Allocation and freeing can release the GIL, so another thread may have ended the transaction."""
    current = newest_transaction
    while current != NULL and current != cast(Address, transaction):
        current = cast(Ref[Transaction], current).outer
    return current == cast(Address, transaction)


@cfunc
def _unshare_array(transaction: Ref[Transaction], x: Word) -> int:
    """Replace `x`, the array of the newest entry, by a copy with capacity for every element in the log."""
    entry, source = cast(Ref[LogEntry], transaction.newest_entry), cast(Array, at(x))
    size = source.size
    result = new_block(source.kind, source.rank, 0, data_bytes(source.kind, size + transaction.entry_count))
    if not _is_open(transaction) or transaction.newest_entry != cast(Address, entry) or entry.slot[0] != x:
        drop(result)
        return 0
    cast(Array, at(result)).size, cast(Array, at(result)).fill = size, keep(source.fill)
    set_shape(cast(Array, at(result)), source.rank, source.shape, 0, NULL)
    memcpy(cast(Array, at(result)).data, source.data, data_bytes(source.kind, size))
    for index in range(size if source.kind == BOXED else 0):
        keep(element(source, index))
    replace(entry.slot, result)
    return 0


@cfunc
def recover_variable(variable: Words) -> Word:
    """The borrowed value of an unset variable, after rolling back its transaction; UNSET if it has none."""
    transaction = cast(Ref[Transaction], newest_transaction)
    while transaction != NULL and transaction.variable != variable:
        transaction = cast(Ref[Transaction], transaction.outer)
    if transaction != NULL:
        _roll_back(transaction)
    return variable[0]


def _roll_back_all() -> None:
    """A forked child reuses the stacks of other threads, so no transaction may be open there."""
    while newest_transaction != NULL:
        _roll_back(cast(Ref[Transaction], newest_transaction))


host.before_fork(_roll_back_all)


@cfunc
@inline
def read_variable(variable: Words) -> Word:
    """The borrowed value of a shared variable, or UNSET if it is not defined."""
    return variable[0] if likely(variable[0] != UNSET) else attempt(recover_variable(variable))


@cfunc
@nogil
def _search_slot(search: Ref[SoftReferences], transaction: Address, slot: Words, depth: int) -> None:
    """Add `slot`, which only `transaction` reaches, or slots nested in it, if they refer to the target."""
    word: Word = slot[0]
    search.remaining_steps -= 1
    if word == search.target:
        for index in range(search.count):
            if search.slots[index] == slot:
                return
        search.slots[search.count], search.transactions[search.count] = slot, transaction
        search.count += 1
    elif depth and is_array(word) and cast(Array, at(word)).kind == BOXED and is_writable(word):
        for index in range(min(cast(Array, at(word)).size, MAX_UNLOGGED_BYTES // 8)):
            if _is_search_over(search):
                return
            _search_slot(search, transaction, cast(Words, cast(Array, at(word)).data) + index, depth - 1)


@cfunc
@inline
@nogil
def _is_search_over(search: Ref[SoftReferences]) -> bool:
    return search.count == search.expected_count or search.remaining_steps <= 0


@cfunc
@nogil
def _search_transaction(search: Ref[SoftReferences], transaction: Address) -> None:
    _search_slot(search, transaction, cast(Ref[Transaction], transaction).argument_slot, _MAX_SEARCHED_DEPTH)
    entry = cast(Ref[LogEntry], cast(Ref[Transaction], transaction).newest_entry)
    for _ in range(_MAX_SEARCHED_ENTRIES):
        if entry == NULL or _is_search_over(search):
            return
        _search_slot(search, transaction, entry.slot, 0)
        if entry.index >= 0 and not _is_search_over(search):
            _search_slot(search, transaction, address(entry.old_value), _MAX_SEARCHED_DEPTH)
        entry = cast(Ref[LogEntry], entry.previous)


@cfunc
@inline
@nogil
def _add_entry(transaction: Ref[Transaction], slot: Words, index: int, old_value: Word) -> bool:
    """Borrows `old_value`. Returns False if there is no memory."""
    entry: Ref[LogEntry]
    if transaction.entry_count < _INLINE_ENTRIES:
        entry = cast(Ref[LogEntry], transaction.first_entries + transaction.entry_count)
    else:
        # `allocate` could run other code, which would invalidate the search.
        entry = cast(Ref[LogEntry], malloc(sizeof(LogEntry)))
        if entry == NULL:
            return False
    entry.previous, entry.slot = transaction.newest_entry, slot
    entry.index, entry.old_value = index, keep(old_value)
    transaction.newest_entry = cast(Address, entry)
    transaction.entry_count += 1
    return True


@cfunc
@inline
@nogil
def _add_entries(transaction: Ref[Transaction], slot: Words, start: int, count: int, resizes: bool) -> bool:
    x: Word = slot[0]
    for index in range(start, start + count):
        if not _add_entry(transaction, slot, index, element(cast(Array, at(x)), index)):
            return False
    return not resizes or _add_entry(transaction, slot, ~cast(Array, at(x)).shape[0], cast(Array, at(x)).fill)


@cfunc
@nogil
def log_write(x: Word, holder_count: int, start: int, count: int, resizes: bool) -> bool:
    """The slow path of `prepare_write`."""
    transaction = cast(Ref[Transaction], newest_transaction)
    byte_count = data_bytes(cast(Array, at(x)).kind, cast(Array, at(x)).size)
    if byte_count <= MAX_UNLOGGED_BYTES:
        return False
    if transaction.argument_slot[0] != x or references(cast(Raw, x)) != holder_count + 1:
        return _search_and_log(x, holder_count, start, count, resizes)
    if not _has_log_budget(transaction, count, byte_count):
        return False
    return _add_entries(transaction, transaction.argument_slot, start, count, resizes)


@cfunc
@inline
@nogil
def _has_log_budget(transaction: Ref[Transaction], count: int, byte_count: int) -> bool:
    return transaction.entry_count + count <= max(_INLINE_ENTRIES, byte_count // _BYTES_PER_ENTRY)


@cfunc
@nogil
def _search_and_log(x: Word, holder_count: int, start: int, count: int, resizes: bool) -> bool:
    """As `log_write`, for an array other than the newest transaction's argument."""
    search: SoftReferences = BLANK
    state = cast(Ref[SoftReferences], address(search))
    byte_count = data_bytes(cast(Array, at(x)).kind, cast(Array, at(x)).size)
    search.target, search.count = x, 0
    search.expected_count = references(cast(Raw, x)) - holder_count
    search.remaining_steps = min(byte_count // 16, _MAX_SEARCH_STEPS)
    if not 0 < search.expected_count <= _MAX_SOFT_REFERENCES:
        return False
    transaction = newest_transaction
    for _ in range(_MAX_SEARCHED_TRANSACTIONS):
        if transaction == NULL or _is_search_over(state):
            break
        if _has_log_budget(cast(Ref[Transaction], transaction), count, byte_count):
            _search_transaction(state, transaction)
        transaction = cast(Ref[Transaction], transaction).outer
    if search.count != search.expected_count:
        return False
    for match in range(search.count):
        transaction = search.transactions[match]
        if not _add_entries(cast(Ref[Transaction], transaction), search.slots[match], start, count, resizes):
            return False
    return True


@cfunc
@inline
@nogil
def has_private_storage(x: Word) -> bool:
    """Whether the elements of the array `x` can be written, and can be read only through it."""
    if cast(Array, at(x)).storage == VIEW:
        return is_writable(cast(Array, at(x)).owner)
    return cast(Array, at(x)).storage == OWNED and cast(Array, at(x)).kind <= BOXED


@cfunc
@inline
@nogil
def prepare_write(x: Word, holder_count: int, start: int, count: int, resizes: bool) -> bool:
    """Whether `count` elements of the array `x` from `start`, and its length if `resizes`, may be changed.

    The caller accounts for `holder_count` references to `x`. Any others must be soft, and get log entries.
    """
    if not has_private_storage(x):
        return False
    if references(cast(Raw, x)) == holder_count:
        return True
    return unlikely(newest_transaction != NULL) and log_write(x, holder_count, start, count, resizes)
