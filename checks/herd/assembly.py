"""Small AArch64 programs, as litmus tests for herd7 and as scenarios for pyfence.model.

A program is one line: threads are separated by ` | `, and instructions by `; `. An address is the
name of a 32-bit place, as in `[x]`, `[x+2]` or `[x,W3,SXTW]`. An outcome is every register that
was loaded, in order, and then every place, joined by commas.

Each instruction stands for the strongest operation of pyfence that compiles to it, so that the
model is given as little freedom as possible. A pair of exclusives is an exchange that succeeds.
"""

import functools
import itertools
import re

import pyfence as pf
from pyfence import model

# Arm's model makes no difference between the domains, so they tell pyfence's fences apart.
FENCES = {
    "SY": "pf.mb()",
    "ST": "pf.wmb()",
    "LD": "pf.fence(pf.ACQUIRE)",
    "OSHLD": "pf.rmb()",
    "OSH": "pf.fence(pf.RELEASE)",
}
_ACCESS = re.compile(r"(LDR|LDAR|LDAPR|STR|STLR|LDA?XR|STL?XR|SWP|LDADD|CAS)(AL|A|L)?([BH])?")
_ADDRESS = re.compile(r"\[([a-z])(?:\+(\d))?(?:,(W\d+),SXTW)?\]")
_TYPES = {None: pf.AtomicU32, "H": pf.AtomicU16, "B": pf.AtomicU8}
_ORDERS = {"": "RELAXED", "A": "ACQUIRE", "L": "RELEASE", "AL": "SEQ_CST"}


def threads_of(program):
    return [thread.split("; ") for thread in program.split(" | ")]


def places_of(program):
    return sorted({match[1] for match in _ADDRESS.finditer(program)})


def loaded(thread):
    """The registers that its loads fill."""
    found = re.finditer(r"(?:SWP|LDADD)\w* W\d+,W(\d+)|(?:LD|CAS)\w* W(\d+)", "; ".join(thread))
    return [match[1] or match[2] for match in found]


def observed(program):
    """herd7's names for the parts of an outcome."""
    threads = enumerate(threads_of(program))
    registers = [f"{t}:X{number}" for t, thread in threads for number in loaded(thread)]
    return registers + places_of(program)


def litmus(name, program):
    """The text of a litmus test."""
    pointers = {place: f"X{20 + i}" for i, place in enumerate(places_of(program))}
    columns, succeed = [], []
    for t, thread in enumerate(threads_of(program)):
        columns.append(column := [f"P{t}"])
        for line in thread:
            if match := _ADDRESS.search(line):
                base = pointers[match[1]]
                if match[2]:
                    column.append(f"ADD X19,{base},#{match[2]}")
                    base = "X19"
                line = line.replace(
                    match[0], f"[{base},{match[3]},SXTW]" if match[3] else f"[{base}]"
                )
            if match := re.match(r"STL?XR W(\d+)", line):
                succeed.append(f"{t}:X{match[1]}=0")
            column.append(line)
    setup = [f"uint32_t {place};" for place in pointers]
    setup += [f"{t}:{x}={place};" for t in range(len(columns)) for place, x in pointers.items()]
    rows = [" | ".join(row) + " ;" for row in itertools.zip_longest(*columns, fillvalue="")]
    ending = ["locations [" + "; ".join(observed(program)) + ";]"]
    ending += ["filter (" + " /\\ ".join(succeed) + ")"] * bool(succeed)
    return "\n".join([f"AArch64 {name}", "{", *setup, "}", *rows, *ending, "forall (true)", ""])


class _Translation:
    """Makes a Python function of each thread. Its argument is an atomic for each of `words`."""

    def __init__(self, program):
        self.places, self.words = places_of(program), []
        # STLR is a release store too, but is ordered before a later LDAR only as a seq_cst one.
        self._orders = {"LDAR": "SEQ_CST", "LDAPR": "ACQUIRE"}
        self._orders["STLR"] = "SEQ_CST" if "LDAR" in program else "RELEASE"

    def function(self, thread):
        registers = sorted({*re.findall(r"\bW\d+", " ".join(thread))})
        lines, depth = [" = ".join([*registers, "0"])], 0
        for line in thread:
            operation, _, operands = line.partition(" ")
            if line.endswith(":"):  # every branch so far goes forward to here
                depth = 0
            else:
                lines.append("  " * depth + self._statement(operation, operands))
            if operation in ("CBZ", "CBNZ"):
                depth += 1
                lines.append("  " * depth + "pass")
        lines.append(f"return [{', '.join(f'W{number}' for number in loaded(thread))}]")
        exec("\n  ".join(["def thread(words):", *lines]), namespace := {"pf": pf})
        return namespace["thread"]

    def _statement(self, operation, operands):
        first, *rest = operands.replace("#", "").split(",")
        if operation == "DMB":
            return FENCES[operands]
        if operation in ("CBZ", "CBNZ"):
            return f"if {'not ' * (operation == 'CBNZ')}{first}:"
        if operation in ("MOV", "ADD", "EOR"):
            return f"{first} = {(' ^ ' if operation == 'EOR' else ' + ').join(rest)}"
        name, suffix, size = _ACCESS.fullmatch(operation).groups()
        place, offset, index = _ADDRESS.search(operands).groups()
        self.words.append((_TYPES[size], 4 * self.places.index(place) + int(offset or 0)))
        word = f"words[{len(self.words) - 1} + {index or 0}]"  # diy7's index is always 0
        order = "pf." + self._orders.get(name, _ORDERS[suffix or ""])
        value = first + {None: "", "H": " & 0xFFFF", "B": " & 0xFF"}[size]
        if name in ("LDR", "LDAR", "LDAPR"):
            return f"{first} = {word}.load({order})"
        if name in ("STR", "STLR"):
            return f"{word}.store({value}, {order})"
        if name in ("LDXR", "LDAXR"):
            self._exclusive = first, "A" * (name == "LDAXR")
            return "pass"
        if name in ("STXR", "STLXR"):
            target, acquires = self._exclusive
            order = _ORDERS[acquires + "L" * (name == "STLXR")]
            return f"{target} = {word}.exchange({rest[0]}, pf.{order})"
        if name == "CAS":
            return f"{first} = {word}.compare_exchange({value}, {rest[0]}, {order})[1]"
        return (
            f"{rest[0]} = {word}.{'exchange' if name == 'SWP' else 'fetch_add'}({value}, {order})"
        )


def outcomes(program, **options):
    """What pyfence.model allows."""
    translation = _Translation(program)
    functions = [translation.function(thread) for thread in threads_of(program)]

    def scenario():
        buf = model.Memory(4 * len(translation.places))
        made = {word: word[0].from_buffer(buf, word[1]) for word in set(translation.words)}
        words = tuple(made[word] for word in translation.words)
        model.at_end(lambda results: buf.cast("I").tolist())
        return [functools.partial(function, words) for function in functions]

    found = model.outcomes(scenario, **options)
    return {",".join(map(str, itertools.chain(*outcome))) for outcome in found}
