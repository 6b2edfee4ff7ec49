"""Why pyfence loses the rows that it does, from profiles. The manual shows a cause only while one
of its rows is lost, and a row takes the first cause that has a pattern for it."""

CAUSES = {
    ("fifo/rate-*iB",): "`get` returns a copy. iceoryx2 reads in place, as `borrow` does.",
    ("arrays/pipe-*",): (
        "`recv` returns a new array, which the kernel must zero and pyfence fill; `copy=False` "
        "saves both. The peer also keeps all its memory, while pyfence gives back what is idle."
    ),
    ("threads/rate-*",): (
        "`SimpleQueue` passes a reference. A `Fifo` copies the message in and out."
    ),
    ("calls/load", "calls/store", "calls/fetch-add"): (
        "Over half of the time is the interpreter's, and it calls a method that takes keywords, as "
        "`order=` is one, a little more slowly. On cffi, converting the arguments costs as much as "
        "a `Value`'s lock."
    ),
    ("calls/full-fence",): (
        "The instruction is the same. `fence(SEQ_CST)` also looks up its argument, which the peer "
        "has as a default."
    ),
    ("calls/compare-exchange",): (
        "It returns a pair, and from CPython 3.14 on must make a new tuple for each call."
    ),
    ("c/rate-*",): (
        "`fifo.h` is not inline, and moves and checks a header for each message. `fixed_fifo.h` "
        "has a few instructions more than the peers, to prefetch and to test the size and for a "
        "shutdown, which shows while the cores share a cache."
    ),
    ("one-core/*-trip",): (
        "Most of the time is two context switches, for both. pyfence also reads the clock, so that "
        "it can go on to sleep, which a peer that only yields never does."
    ),
    ("barrier/python-*",): (
        "With more parties than cores, most of the time is yields and context switches, for both."
    ),
    ("bulk/add-at-256-short",): (
        "`np.add.at` is not atomic. Combining the updates leaves one atomic instruction for each "
        "bin, and with so few updates those are most of the time."
    ),
    ("queue/instances",): (
        "Nearly all the time is `pickle`'s, for both. pyfence also applies `multiprocessing`'s "
        "reducers and looks for arrays, where the peer is given a plain `pickle.dumps`."
    ),
    ("pipe/used-once",): (
        "A pipe of pyfence has a file to create, map and lock. Keep one for many messages."
    ),
    ("latest/*-6MB",): (
        "Each is one copy. pyzmq's own threads move the value before a read is timed."
    ),
    ("locks/with",): (
        "On cffi, each of the two calls is counted, so that `close()` in another thread can wait "
        "for it. That costs as much as the rest. `multiprocessing` has no `close()` for a lock."
    ),
    ("pool/executor-*",): (
        "`ProcessPoolExecutor` sends its tasks through a standard pipe, whatever its context, and "
        "most of its time is in its own threads. It waits for results on a descriptor, so they "
        "cost system calls with pyfence too, and on cffi several calls from Python besides."
    ),
    ("cpu/idle", "workers/idle"): (
        "A sleeping wait wakes every 50 ms, to serve Ctrl-C and `close()` and to look for dead "
        "peers. `PYFENCE_RECHECK_MS` lengthens that."
    ),
    ("cpu/paced-*",): (
        "pyfence wakes for each message. A peer that sleeps between tries takes several at once, "
        "and pays in delay."
    ),
    ("workers/death",): (
        "The kernel closes a dead process's pipe at once. pyfence finds the death at its next "
        "look, every 50 ms."
    ),
}
