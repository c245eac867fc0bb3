"""Runs every Nth case of one file of `../shared/cases`, and prints those that fail and the number run."""

import json
import sys

from rasher.runtime import activity, safepoint
from rasher.runtime.errors import BQNError
from rasher.system.evaluation import evaluate
from rasher.values import bridge


def passes(case):
    try:
        result = evaluate(case["expr"])
    except BQNError:
        return case["value"] is None
    return case["value"] is not None and bridge.match(result, evaluate(case["value"]))


def main():
    activity.listeners.append(lambda text, _: "internal error" in text and print(text))
    with open(sys.argv[1], encoding="utf-8") as file:
        cases = [json.loads(line) for line in file][:: int(sys.argv[2])]
    for case in cases:
        if not passes(case):
            print(case["expr"])
    print(len(cases))


safepoint.on_deep_stack(main)
