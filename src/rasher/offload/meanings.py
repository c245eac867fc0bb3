"""The scalar operations of `kernels.operations`, in whatever type a device works in."""

from functools import cache

from rasher.gpu.formula import Formula, formula_of
from rasher.kernels.expression import Expr, argument, f64
from rasher.kernels.operations import OPERATIONS


@cache
def _in_f64(name: str) -> Formula:
    operation = OPERATIONS[name]
    return formula_of(operation.attempts(*(argument(f64, n) for n in range(operation.arity)))[-1].value)


def meaning(name: str, *inputs: Expr) -> Expr:
    """An operation's last attempt, with the inputs' type in place of f64."""
    formula = _in_f64(name)
    new: dict[Expr, Expr] = {}
    for step in formula.steps:
        kind = inputs[0].type if step.type is f64 else step.type
        operands = tuple(new[operand] for operand in step.operands)
        new[step] = (
            inputs[int(step.detail)] if step.op == "input" else Expr(step.op, kind, operands, step.detail)
        )
    return new[formula.roots[0]]
