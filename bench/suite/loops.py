"""Compiles a workload's inner loop for one link, so that each call is as its users write it.

That is `fifo.put(message)`, not a method kept in a local name. A library that only polls or only
takes bytes gets its `while` and its pickling in the loop itself, with no function of ours between.
"""

import pickle
from collections.abc import Callable
from functools import partial
from os import sched_yield
from textwrap import dedent
from typing import Any

from .links import Link
from .row import Failure

WRONG = "a message arrived changed or out of order"


def _written(call: Any, role: str, scope: dict[str, Any], *message: str) -> str:
    """The source of one call. What it names goes into `scope`."""
    arguments = list(message)
    if isinstance(call, partial):
        arguments = [*map(repr, call.args), *message]
        arguments += [f"{key}={value!r}" for key, value in call.keywords.items()]
        call = call.func
    owner, name = getattr(call, "__self__", None), getattr(call, "__name__", "")
    is_method = owner is not None and getattr(owner, name, None) == call
    scope[role] = owner if is_method else call
    return f"{role}{f'.{name}' if is_method else ''}({', '.join(arguments)})"


def _send(link: Link, scope: dict[str, Any]) -> list[str]:
    call = _written(link.sender(), "sender", scope, "message")
    lines = [f"while not {call}: {link.polls}" if link.polls and not link.drops else call]
    return ["message = pickle.dumps(message)", *lines] if link.pickles else lines


def _receive(link: Link, scope: dict[str, Any]) -> list[str]:
    call = _written(link.receiver(), "receiver", scope)
    lines = [f"while (got := {call}) is None: {link.polls}" if link.polls else f"got = {call}"]
    return [*lines, "got = pickle.loads(got)"] if link.pickles else lines


def loop(
    source: str, send: Link | None = None, receive: Link | None = None, **names: Any
) -> Callable[..., Any]:
    """The function `run` of `source`, where a line SEND sends `message` and RECEIVE sets `got`."""
    scope = dict(names, pickle=pickle, sched_yield=sched_yield, Failure=Failure, WRONG=WRONG)
    steps = {"SEND": send and _send(send, scope), "RECEIVE": receive and _receive(receive, scope)}
    lines = []
    for line in dedent(source).splitlines():
        word = line.lstrip()
        lines += [line.removesuffix(word) + step for step in steps.get(word) or [word]]
    exec("\n".join(lines), scope)
    return scope["run"]
