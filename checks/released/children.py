"""What the new build's children do. Spawned ones import this."""

import pyfence as pf


def use_everything(segment, fifo, tasks, connection, reader):
    segment.buf[0] = 7
    fifo.put(b"fifo")
    tasks.put(tasks.get() + 1)
    connection.send((reader.recv(), hasattr(pf.Queue, "put_bytes")))


def put_for_ever(tasks, label):
    for number in range(1 << 60):
        tasks.put((label, number, bytes([number % 256]) * (number * 7919 % 40_000)))


class Doubling(pf.Queue):
    def put(self, obj, block=True, timeout=None):
        super().put(2 * obj, block, timeout)
