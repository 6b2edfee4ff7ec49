"""Short ways to check threads that share one Memory."""

import ast
import functools
import operator

import pytest

import pyfence as pf
from pyfence import model


def sharing(*threads, size=512, **memory):
    """A scenario in which each function is called with the same Memory."""

    def scenario():
        buf = model.Memory(size, **memory)
        return [functools.partial(thread, buf) for thread in threads]

    return scenario


def results(*threads, memory="weak", **options):
    """All that the last thread can return."""
    return {outcome[-1] for outcome in model.outcomes(sharing(*threads), memory, **options)}


def violation(scenario, memory="weak", **options):
    with pytest.raises(model.Violation) as caught:
        model.check(scenario, memory, **options)
    return caught.value


def hangs(*threads, memory="weak"):
    return violation(sharing(*threads), memory, fixes=False).kind == "hang"


def raise_flag(buf):
    buf[0] = 1


def as_real(make, name, expressions, **names):
    """Evaluate each of a tuple of expressions, on real objects and in a check, and compare.

    `name` stands for what `make` returns. If that is a buffer, its final bytes are compared too.
    """
    parts = ast.parse(f"{expressions},", mode="eval").body.elts
    codes = [compile(ast.Expression(part), "<expression>", "eval") for part in parts]

    def effects(subject):
        log, namespace = [], {name: subject, "put": operator.setitem, **names}
        namespace["memoryview"] = memoryview  # in a check, the model of it
        for code in codes:
            try:
                log.append(repr(eval(code, namespace)))
            except Exception as error:
                log.append(type(error).__name__)
        try:
            return (*log, bytes(memoryview(subject)))
        except TypeError:
            return tuple(log)

    ((modelled,),) = model.outcomes(lambda: [functools.partial(effects, make())])
    real = effects(make())
    assert modelled == real and "NameError" not in real, (modelled, real)


def message(wait, correct):
    """A flag and its data. The reader uses the data if `wait(buf, correct)` returns true."""

    def write(buf):
        buf[8] = 42
        pf.wmb()
        buf[0] = 1

    def read(buf):
        if wait(buf, correct):
            assert buf[8] == 42, "no data"

    return sharing(write, read)


def fenced(condition):
    """Ends a wait that has seen the flag: with the fence that it needs, if `condition` holds."""
    if condition:
        pf.rmb()
    return True


def collector(found):
    """A decorator that adds a function to `found`."""
    return lambda function: found.append(function) or function
