"""The programs that herd7 judges: cycles from diy7, and random ones."""

import itertools
import random
import re

# diy7's options, and how many of the tests that they give are drawn.
CYCLES = {
    # The classic shapes, with each fence, order and dependency.
    "-nprocs 3 -size 6 -safe Rfe,Fre,Coe,Pod**,DMB.SYd**,DMB.STdWW,DMB.LDdR*,DpDatadW,DpAddrdR,"
    "DpAddrdW,DpCtrldW": 350,
    "-nprocs 4 -size 8 -exact -safe Rfe,Fre,Coe,PodRW,PodRR,PodWW,DMB.SYdRW,DpDatadW": 100,
    "-nprocs 2 -size 4 -safe RfeLA,RfeLQ,RfeLP,RfePA,Rfe,FreAL,Fre,CoeLL,Coe,Pod**,PodWWPL,PodRWPL,"
    "PodRRAP,PodRWQP,PodRRAA,PodWRLA,PodWWLL,PodRWAL": 150,
    # Load buffering, with whatever can stand between the load and the store.
    "-nprocs 2 -size 7 -mode free -safe Rfe,Rfi,PodRW,PosRW,PodRR,PosRR,PodWW,PosWW,PodWR,DpDatadW,"
    "DMB.STdWW,Amo.Swp,Amo.LdAdd,Amo.Cas": 500,
    "-nprocs 3 -size 8 -mode free -safe Rfe,Coe,PodRW,PodRR,PodWW,DMB.SYdRW,Amo.Swp": 200,
}


# Corners that are seldom drawn. Each is the first thread, beside ECHO.
ECHO = "LDR W0,[y]; DMB SY; MOV W1,#9; STR W1,[x]"
CORNERS = [
    # A load reads its thread's own store, which is itself held back, and feeds the early store.
    "LDR W0,[x]; MOV W1,#1; STR W1,[x]; LDR W2,[x]; STR W2,[y]",
    "LDR W0,[x]; MOV W1,#1; STR W1,[x]; LDAPR W2,[x]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; STLR W1,[z]; LDR W2,[z]; STR W2,[y]",
    "LDR W0,[x]; MOV W1,#1; STLR W1,[z]; LDAPR W2,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; STLR W1,[z]; LDAR W2,[z]; STR W1,[y]",
    "LDR W0,[x]; ADD W1,W0,#1; STR W1,[z]; LDAPR W2,[z]; MOV W3,#1; STR W3,[y]",
    "LDR W0,[x]; ADD W1,W0,#1; STR W1,[z]; LDR W2,[z]; STR W2,[y]",
    "MOV W1,#1; SWP W1,W0,[x]; LDR W2,[x]; STR W2,[y]",
    "MOV W1,#1; LDADD W1,W0,[x]; LDR W2,[x]; STR W2,[y]",
    "MOV W1,#1; SWP W1,W0,[x]; LDAPR W2,[x]; STR W1,[y]",
    "MOV W1,#1; SWP W1,W0,[x]; MOV W2,#2; STR W2,[x]; LDAPR W3,[x]; STR W3,[y]",
    # Read-modify-writes that are late, early, or in between.
    "MOV W1,#1; LDADD W1,W0,[x]; LDADD W1,W2,[x]; STR W1,[y]",
    "MOV W1,#1; SWPL W1,W0,[x]; SWP W1,W2,[y]",
    "MOV W1,#1; MOV W0,#0; CAS W0,W1,[x]; DMB ST; STR W1,[y]",
    "MOV W1,#1; MOV W0,#9; CAS W0,W1,[x]; DMB ST; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; MOV W2,W0; CAS W2,W1,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; MOV W2,W0; CASA W2,W1,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; MOV W2,W0; CAS W2,W1,[z]; LDR W3,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; LDADD W0,W2,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; LDADD W0,W2,[z]; LDADD W1,W3,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; SWPA W0,W2,[z]; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; LDAXR W2,[z]; STLXR W3,W1,[z]; STR W1,[y]",
    # What stands between the two, or after them.
    "LDR W0,[x]; LDR W2,[x]; MOV W1,#1; STR W1,[y]; LDR W3,[x]",
    "LDR W0,[x]; STR W0,[z]; DMB ST; MOV W1,#1; STR W1,[y]",
    "LDR W0,[x]; MOV W1,#1; STR W1,[z]; DMB ST; STR W1,[y]; CBZ W0,End; STR W0,[z]; End:",
    "LDR W0,[x]; LDAR W2,[z]; MOV W1,#1; STR W1,[y]; DMB SY; STR W0,[z]",
    "LDRB W0,[x+1]; LDRH W2,[x]; MOV W1,#1; STRB W1,[y]",
    "LDR W0,[x]; MOV W1,#1; STRB W1,[x+1]; STRB W1,[y]",
    "MOV W1,#1; STRB W1,[x+1]; LDR W0,[x]; STRB W1,[y]",
]


def from_diy(text):
    """The program in a litmus test of diy7's."""
    setup, body = text.partition("{")[2].split("}")
    rows = [row.rstrip("; ").split("|") for row in body.splitlines() if row.endswith(";")]
    threads = []
    for t, column in enumerate(zip(*rows[1:], strict=True)):
        thread = "; ".join(filter(None, map(str.strip, column)))
        for register, place in re.findall(rf"{t}:(X\d+)=([a-z]);", setup):
            thread = re.sub(rf"\[{register}\b", f"[{place}", thread)
        threads.append(thread)
    return " | ".join(threads)


class _Thread:
    """Writes instructions. A value that is stored is new, or one that was loaded plus a new one."""

    def __init__(self, rng, values, mixed, calm):
        self.lines, self.label = [], None
        self._rng, self._values, self._mixed, self._calm = rng, values, mixed, calm
        self._registers = (f"W{number}" for number in itertools.count())
        self._loaded = []

    def _value(self):
        register, value = next(self._registers), next(self._values)
        if self._loaded and not self._mixed and self._rng.random() < 0.3:
            self.lines.append(f"ADD {register},{self._rng.choice(self._loaded)},#{16 * value}")
        else:
            self.lines.append(f"MOV {register},#{value * (257 if self._mixed else 1)}")
        return register

    def _result(self):
        self._loaded.append(next(self._registers))
        return self._loaded[-1]

    def access(self, kind, place):
        choice = self._rng.choice
        size, offset = "", ""
        if self._mixed:
            size, offset = choice([("", ""), ("H", ""), ("H", "+2"), ("B", ""), ("B", "+1")])
        at, order = f"[{place}{offset}]", choice([""] * (4 + 12 * self._calm) + ["A", "L", "AL"])
        if kind == "R":
            load = choice(["LDR"] * (8 + 16 * self._calm) + ["LDAPR", "LDAR"])
            line = f"{load}{size} {self._result()},{at}"
        elif kind == "W":
            line = f"{choice(['STR'] * (5 + 6 * self._calm) + ['STLR'])}{size} {self._value()},{at}"
        elif kind == "CAS":
            new, expected = self._value(), f"#{choice([0, 0, 1, 2])}"
            if self._loaded and self._rng.random() < 0.3:
                expected = choice(self._loaded)
            self.lines.append(f"MOV {self._result()},{expected}")
            line = f"CAS{order}{size} {self._loaded[-1]},{new},{at}"
        elif kind == "XR":
            new = self._value()
            self.lines.append(f"LD{'A' * ('A' in order)}XR {self._result()},[{place}]")
            line = f"ST{'L' * ('L' in order)}XR {next(self._registers)},{new},[{place}]"
        else:
            line = f"{kind}{order}{size} {self._value()},{self._result()},{at}"
        self.lines.append(line)

    def between(self, name):
        draw = self._rng.random() * (1 + 3 * self._calm)
        if draw < 0.2:
            self.lines.append(
                "DMB " + self._rng.choice(["SY", "ST", "ST", "ST", "LD", "OSHLD", "OSH"])
            )
        elif draw < 0.27 and self._loaded:
            self.label = name
            self.lines.append(
                f"{self._rng.choice(['CBZ', 'CBNZ'])} {self._rng.choice(self._loaded)},{name}"
            )


def random_program(seed):
    """One that herd7 can judge quickly: its time grows fast with the writes to one place."""
    rng = random.Random(seed)
    while True:
        program = _draw(rng)
        written = re.findall(r"(?:ST|SWP|LDADD|CAS)\w* [^;\[]*\[(\w)", program)
        cost = len(re.findall("SWP|LDADD", program)) + 2 * len(re.findall(r"CAS|STL?XR", program))
        if cost + 2 * max(map(written.count, "xyzu")) <= 7:
            return program


def _draw(rng):
    """Most have a cycle of load buffering, with other accesses inside and around it."""
    values, mixed = itertools.count(1), rng.random() < 0.12
    calm = rng.random() < 0.6  # few orders, fences and branches
    updates = ["SWP", "LDADD"] if mixed else ["SWP", "LDADD", "CAS", "XR"]
    count = rng.choice([2, 2, 2, 3])
    places = "xyz"[: rng.choice([2, 3])] if mixed or count == 2 else "xyz"
    reads, writes = ["R"] * 9 + updates, ["W"] * 16 + updates
    if rng.random() < 0.8:
        cycle = (places * 2)[:count]
        plans = [
            [(rng.choice(reads), cycle[t]), (rng.choice(writes), cycle[(t + 1) % count])]
            for t in range(count)
        ]
    else:
        plans = [[(rng.choice(reads + writes), rng.choice(places))] for _ in range(count)]
    for _ in range(rng.choice([5, 6] if mixed else [6, 7, 7, 8]) - sum(map(len, plans))):
        plan = rng.choice(plans)
        at = rng.choice([0, 1, 1, 1, len(plan) - 1, len(plan)])
        plan.insert(at, (rng.choice(reads + writes), rng.choice(places + "u")))
    threads = []
    for t, plan in enumerate(plans):
        thread = _Thread(rng, values, mixed, calm)
        for i, (kind, place) in enumerate(plan):
            if i:
                thread.between(f"End{t}")
            thread.access(kind, place)
        threads.append("; ".join(thread.lines + [f"{thread.label}:"] * bool(thread.label)))
    return " | ".join(threads)
