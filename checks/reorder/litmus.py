"""Runs litmus programs many times, a process for each thread. Prints the outcomes of each."""

import json
import mmap
import os
import random
import sys
from itertools import repeat

from litmus_programs import PLACES, parse, run

import pyfence as pf

PROCESSES, ROOM = 4, 64


class Words:
    """An AtomicArray whose relaxed loads and stores are plain ones, if `plain`."""

    def __init__(self, view, plain):
        self.view, self.atomics, self.plain = view, pf.AtomicArray(view), plain
        self.fetch_add, self.compare_exchange = (
            self.atomics.fetch_add,
            self.atomics.compare_exchange,
        )

    def load(self, place, order):
        if self.plain and order is pf.RELAXED:
            return self.view[place]
        return self.atomics.load(place, order)

    def store(self, place, value, order):
        if self.plain and order is pf.RELAXED:
            self.view[place] = value
        else:
            self.atomics.store(place, value, order)


class Turns:
    """Pipes that the command takes for no ordering, since only `next` is seen to be called."""

    def __init__(self):
        pipes = [os.pipe() for _ in range(PROCESSES)]
        self.take = [map(os.read, repeat(ours), repeat(1)) for ours, _ in pipes]
        self.give = [map(os.write, repeat(theirs), repeat(b"x")) for _, theirs in pipes]


def interleaving(rounds):
    """For each step in a random order: its round, and the thread whose step it is."""
    rng, steps = random.Random(0), []
    for number, (threads, _) in enumerate(rounds):
        order = [thread for thread, its_steps in enumerate(threads) for _ in its_steps]
        if rng.random() < 0.7:  # the classic outcomes need one thread after the other
            rng.shuffle(order)
        left = [iter(its_steps) for its_steps in threads]
        steps += [(number, thread, next(left[thread])) for thread in order]
    return steps


def take_part(me, rounds, steps, turns):
    seen = [""] * len(rounds)
    for at in [at for at, step in enumerate(steps) if step[1] == me]:
        number, _, step = steps[at]
        next(turns.take[me])
        seen[number] += run([step], rounds[number][1])
        next(turns.give[steps[(at + 1) % len(steps)][1]])
    return seen


def main(times, *texts):
    turns = Turns()
    memory = memoryview(mmap.mmap(-1, ROOM * int(times) * len(texts)))
    rounds = []
    for text in texts:
        threads = parse(text)
        for n in range(int(times)):
            view = memory[ROOM * len(rounds) :][:ROOM].cast("BHIQ"[n % 4])
            rounds.append((threads, Words(view, plain=n % 3)))
    steps, pipes = interleaving(rounds), []
    next(turns.give[steps[0][1]])
    for me in range(PROCESSES):
        ours, theirs = os.pipe()
        if os.fork() == 0:
            seen = take_part(me, rounds, steps, turns)
            with open(theirs, "w") as pipe:
                json.dump(seen, pipe)
            os._exit(0)
        os.close(theirs)
        pipes.append(open(ours))
    seen = list(zip(*map(json.load, pipes), strict=True))
    outcomes = {text: set() for text in texts}
    for number, (_, words) in enumerate(rounds):
        final = "".join(map(str, words.view[: len(PLACES)]))
        outcomes[texts[number // int(times)]].add(f"{''.join(seen[number])}/{final}")
    print(json.dumps({text: sorted(found) for text, found in outcomes.items()}))


main(*sys.argv[1:])
