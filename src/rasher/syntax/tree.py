"""The nodes of the syntax tree, whose leaves are the tokens."""

from typing import Final

from cython import cclass, cfunc, final, no_gc

from rasher.syntax.bytecode import SourceError

# Syntactic roles. A block's type is one less than its role, and 0 for a subject.
SUBJECT: Final[int] = 0
FUNCTION: Final[int] = 1
MODIFIER1: Final[int] = 2
MODIFIER2: Final[int] = 3
PUNCTUATION: Final[int] = 4

# A node's kind is the opcode that ends its code, or one of these.
SPECIAL: Final[int] = 0x100  # a special name, whose `number` is its place in 𝕤𝕩𝕨𝕣𝕗𝕘
NOTHING: Final[int] = 0x101  # ·, or a call on it, whose parts are evaluated and dropped
SEQUENCE: Final[int] = 0x102  # a value, then a Nothing
EXPORT: Final[int] = 0x103  # an export statement
ARROW: Final[int] = 0x104  # its `number` is one of the uses below
OPENER: Final[int] = 0x105  # its `number`, like a closer's, is one of the brackets below
CLOSER: Final[int] = 0x106
SEPARATOR: Final[int] = 0x107
LIGATURE: Final[int] = 0x108
DOT: Final[int] = 0x109
COLON: Final[int] = 0x10A
SEMICOLON: Final[int] = 0x10B
QUESTION: Final[int] = 0x10C

PARENTHESES: Final[int] = 0
BRACES: Final[int] = 1
ANGLES: Final[int] = 2
SQUARES: Final[int] = 3

SELF: Final[int] = 0
RIGHT_ARGUMENT: Final[int] = 1
LEFT_ARGUMENT: Final[int] = 2
MODIFIER_SELF: Final[int] = 3
LEFT_OPERAND: Final[int] = 4
RIGHT_OPERAND: Final[int] = 5

# What a node is used for. All but the first make it a target.
READ: Final[int] = 0
DEFINE: Final[int] = 1
DEFINE_EXPORTED: Final[int] = 2
CHANGE: Final[int] = 3
MODIFY: Final[int] = 4
MATCH: Final[int] = 5
DECLARE_EXPORTED: Final[int] = 6


@final
@no_gc
@cclass
class Node:
    kind: int
    role: int
    number: int
    # A constant, a normalised name or a block.
    content: object
    # In the order of evaluation. Python frees nested lists without deep recursion, so a tree of any
    # height is safe to drop.
    children: list["Node"]
    # The whole expression, with its parentheses.
    start: int
    end: int
    # The part that an error points at.
    mark_start: int
    mark_end: int
    parenthesized: bool
    # 𝕨, or a call with it on the right: Nothing when the block has no left argument.
    optional: bool
    use: int
    expanded: bool


@cfunc
def leaf(kind: int, role: int, start: int, end: int) -> Node:
    node: Node = Node.__new__(Node)
    node.kind = kind
    node.role = role
    node.start = node.mark_start = start
    node.end = node.mark_end = end
    return node


@cfunc
def branch(kind: int, role: int, children: list[Node], first: Node, last: Node, marked: Node) -> Node:
    """A node that reaches from `first` to `last` in the source, and whose errors point at `marked`."""
    node = leaf(kind, role, marked.start, marked.end)
    node.start = first.start
    node.end = last.end
    node.children = children
    return node


@cfunc
def error_at(node: Node, message: str) -> SourceError:
    return SourceError(message, node.start, node.end)
