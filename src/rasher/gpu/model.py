"""Predicts how long an operation takes, on a device and on the CPU."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple


class Line(NamedTuple):
    """Seconds, as a function of bytes."""

    fixed: float
    per_byte: float

    def __call__(self, amount: float) -> float:
        return self.fixed + self.per_byte * amount


class Traffic(NamedTuple):
    """The arrays that an operation takes and gives, in multiples of its largest argument."""

    up: int
    down: int


TRAFFIC = {
    **dict.fromkeys(["reduce", "histogram", "matvec", "quantile"], Traffic(1, 0)),
    **dict.fromkeys(["simd_map", "scan", "sort", "softmax", "conv2d", "blur_rgba"], Traffic(1, 1)),
    **{"dot": Traffic(2, 0), "take": Traffic(2, 1), "matmul": Traffic(2, 1)},
}
# Operations that cost much the same as a measured one.
LIKE = {"median": "quantile", **dict.fromkeys(["argmin", "argmax", "variance", "stddev"], "reduce")}
# For the size alone, a convolution or a blur is taken to have this many taps.
TAPS = 25


def work(op: str, n: int) -> float:
    """The steps that `op` takes on `n` elements. Matrices are square."""
    return float(n**1.5 if op == "matmul" else n * TAPS if op in ("conv2d", "blur_rgba") else n)


@dataclass
class Model:
    """An operation's lines are functions of its steps times the size of an element."""

    correct: bool = True
    upload: Line = field(default=Line(0, 0))
    download: Line = field(default=Line(0, 0))
    device: dict[str, Line] = field(default_factory=dict)
    cpu: dict[str, Line] = field(default_factory=dict)

    def wins(self, op: str, amount: float, bytes_up: int, bytes_down: int) -> bool:
        op = LIKE.get(op, op)
        if op not in TRAFFIC:
            raise ValueError(f"op must be one of {', '.join([*TRAFFIC, *LIKE])}, not {op!r}")
        if not self.correct or op not in self.device:
            return False
        return self.upload(bytes_up) + self.device[op](amount) + self.download(bytes_down) < self.cpu[op](
            amount
        )

    def wins_for_size(self, op: str, n: int, elem_bytes: int) -> bool:
        up, down = TRAFFIC.get(LIKE.get(op, op), Traffic(0, 0))
        return self.wins(op, work(op, n) * elem_bytes, up * n * elem_bytes, down * n * elem_bytes)

    def encoded(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @staticmethod
    def decoded(data: bytes) -> Model:
        saved = json.loads(data)
        device, cpu = ({op: Line(*line) for op, line in saved[side].items()} for side in ("device", "cpu"))
        return Model(saved["correct"], Line(*saved["upload"]), Line(*saved["download"]), device, cpu)
