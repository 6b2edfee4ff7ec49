"""Whether a ping-pong gets back to spinning after both sides have slept, if waking is slow.

Each trial runs this module with bench/native/slow_wakeups.c preloaded.
"""

import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext

from .. import BENCH, MIB, links
from ..crew import cleanup, fork
from ..native import compiled, output
from ..row import Contender, Ratio, Row, Sample

LINKS = {"Fifo": "fifo", "Pipe": "pipe", "Queue": "pf_queue"}
PACED, PAUSE, BUSY = 150, 0.0003, 2000
MESSAGE = bytes(range(64))


def contender(name: str, link: str, delay_us: int) -> Contender:
    def trial(_: int) -> Sample:
        shim = compiled(BENCH / "native/slow_wakeups.c", "-shared", "-fPIC", suffix=".so")
        settings = {"LD_PRELOAD": str(shim), "WAKE_UP_NS": str(1000 * delay_us)}
        return Sample(float(output(sys.executable, "-P", "-m", __name__, link, **settings)))

    return Contender(name, lambda: nullcontext(trial), count=1)


def rows(largest: int) -> Iterator[Row]:
    slow = {f"pyfence, {delay} µs more": delay for delay in (50, 500)}
    for channel, link in LINKS.items():
        yield Row(
            f"wake-ups/{channel.lower()}",
            f"{channel}: the median of {BUSY:,} round trips after {PACED} with pauses, "
            "by the time that a wake-up takes",
            [contender(name, link, delay) for name, delay in ({"pyfence": 0} | slow).items()],
            # The cores may share a cache in one trial and not in the next.
            [Ratio(name, ["pyfence"], at_most=4) for name in slow],
            most_rounds=3,
        )


def main(name: str) -> None:
    def echo() -> None:
        os.sched_setaffinity(0, [cores[-1]])
        get, put = there.receiver(), back.sender()
        for number in range(PACED + BUSY):
            message = get()
            if number < PACED:
                time.sleep(PAUSE)
            put(message)

    cores, times = sorted(os.sched_getaffinity(0)), []
    with cleanup:
        there, back = (getattr(links, name)(len(MESSAGE), MIB) for _ in range(2))
        peer = fork.Process(target=echo)
        peer.start()
        os.sched_setaffinity(0, [cores[0]])
        put, get = there.sender(), back.receiver()
        for number in range(PACED + BUSY):
            if number < PACED:
                time.sleep(PAUSE)
            start = time.perf_counter()
            put(MESSAGE)
            if get() != MESSAGE:
                sys.exit("a message arrived changed")
            times.append(time.perf_counter() - start)
        peer.join()
    print(statistics.median(times[PACED:]))


if __name__ == "__main__":
    main(sys.argv[1])
