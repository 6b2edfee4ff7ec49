"""What the children of the tests do. Spawned children import this, so it imports little."""

import os
import signal
import time

given = None


def keep(value):
    global given
    given = value


def square(number):
    return number * number


def subtract(first, second=0):
    return first - second


def pid(_=None):
    return os.getpid()


def fail(number):
    raise KeyError(number)


def unpicklable(_=None):
    return lambda: None


def die(_=None):
    os.kill(os.getpid(), signal.SIGKILL)


def count(_):
    with given.get_lock():
        given.value += 1


def report_and_nap(seconds):
    given.put(os.getpid())
    time.sleep(seconds)


def finish_tasks(tasks, total):
    for number in iter(tasks.get, None):
        with total.get_lock():
            total.value += number
        tasks.task_done()


def use_everything(end, queue, simple, lock, condition, semaphore, event, barrier, array):
    with lock, semaphore:
        queue.put(end.recv() + simple.get())
    with condition:
        array[:] = [1, 2, 3]
        condition.notify()
    event.set()
    barrier.wait()


def die_holding(value):
    with value.get_lock():
        die()
