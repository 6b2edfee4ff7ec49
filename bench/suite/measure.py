"""Takes a row's samples, the contenders interleaved, and reduces them to what the JSON holds."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median, quantiles
from typing import Any

from .row import Contender, Effort, Failure, Figure, Ratio, Row, Sample, Trial

Result = dict[str, Any]


def calibrate(contender: Contender, trial: Trial, effort: Effort) -> int:
    """Warms the contender up, and returns the number of operations for its trials."""
    if effort.smoke:
        return min(contender.count or 300, 300) if contender.warm_up == 1 else 2
    if contender.count:
        trial(max(contender.warm_up, contender.count // 10))
        return contender.count
    count, long_enough = contender.warm_up, 0
    trial(count)
    # Two in a row, because one stall in a short trial would leave all the trials too short.
    while long_enough < 2:
        each = trial(count).value
        long_enough = long_enough + 1 if each * count >= effort.seconds / 3 else 0
        count = max(2, min(30 * count, round(effort.seconds / each)))
    return count


def interleave(row: Row, effort: Effort) -> dict[str, list[Sample]]:
    """Each round gives every contender one trial, and a different one goes first."""
    samples: dict[str, list[Sample]] = {contender.name: [] for contender in row.contenders}
    with ExitStack() as stack:
        try:
            turns = []
            for contender in row.contenders:
                name = contender.name
                trial = stack.enter_context(contender.start())
                turns.append((name, trial, calibrate(contender, trial, effort)))
            for _ in range(min(effort.rounds, row.most_rounds or effort.rounds)):
                for name, trial, count in turns:
                    samples[name].append(trial(count))
                turns.append(turns.pop(0))
        except Failure as failure:
            raise Failure(f"{name}: {failure}") from None
    return samples


def summary(values: Sequence[float]) -> Result:
    low, _, high = quantiles(values, method="inclusive") if len(values) > 1 else [values[0]] * 3
    return {"median": median(values), "low": low, "high": high, "rounds": list(values)}


def p99(samples: Sequence[Sample]) -> float | None:
    tail = sorted(value for sample in samples for value in sample.tail)
    return tail[math.ceil(0.99 * len(tail)) - 1] if tail else None


def compare(ratio: Ratio | Figure, values: dict[str, list[float]]) -> Result | None:
    """Worked out round by round, so that slow drift cancels. None if a contender was left out."""
    if not set(needs(ratio)) <= values.keys():
        return None
    if isinstance(ratio, Figure):
        result = summary(list(map(ratio.formula, *(values[name] for name in ratio.needs))))
        result |= {"style": ratio.style, "label": ratio.label}
    else:
        other = min(ratio.others, key=lambda name: median(values[name]))
        speeds = [b / a for a, b in zip(values[ratio.ours], values[other], strict=True)]
        as_cost = ratio.as_cost or ratio.at_most is not None
        result = summary([1 / speed for speed in speeds] if as_cost else speeds)
        result |= {"style": "cost" if as_cost else "speed", "ours": ratio.ours, "other": other}
    if ratio.at_least is not None:
        result |= {"at_least": ratio.at_least, "met": result["median"] >= ratio.at_least}
    if ratio.at_most is not None:
        lenient = isinstance(ratio, Ratio) and ratio.allow_spread
        judged = min(result["rounds"]) if lenient else result["median"]
        result |= {"at_most": ratio.at_most, "met": judged <= ratio.at_most}
    return result


def needs(ratio: Ratio | Figure) -> Sequence[str]:
    return ratio.needs if isinstance(ratio, Figure) else [ratio.ours, *ratio.others]


def has_target(ratio: Ratio | Figure) -> bool:
    return ratio.at_least is not None or ratio.at_most is not None


def measure(row: Row, effort: Effort) -> Result:
    result: Result = {"name": row.name, "title": row.title, "unit": row.unit, "nbytes": row.nbytes}
    began = time.monotonic()
    try:
        samples = (row.sampler or interleave)(row, effort)
    except Failure as failure:
        return result | {"failure": str(failure), "contenders": {}, "ratios": []}
    values = {c.name: [sample.value for sample in samples[c.name]] for c in row.contenders}
    return result | {
        "took": time.monotonic() - began,
        "contenders": {
            name: summary(values[name]) | {"p99": p99(samples[name])} for name in values
        },
        "ratios": [found for ratio in row.ratios if (found := compare(ratio, values))],
    }
