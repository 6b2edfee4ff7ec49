"""The C and C++ programs that use channels and locks, built against the wheel, and killed."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest

from checks.common import ROOT, STRICT, run

pytestmark = pytest.mark.timeout(600)

EXAMPLES = ROOT / "examples"


@pytest.fixture
def build(site, tmp_path):
    config = [sys.executable, "-m", "pyfence", "config", "--cflags", "--libs"]
    flags = shlex.split(run(*config, cwd=site, PYTHONPATH=site))

    def build(source):
        compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc", "-std=c99"]
        run(*compiler, *STRICT, source, *flags, "-o", tmp_path / source.stem)
        return tmp_path / source.stem

    return build


@pytest.fixture
def start(site, tmp_path):
    def start(*command):
        environment = os.environ | {"PYTHONPATH": str(site), "PYFENCE_DIR": str(tmp_path)}
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        program = subprocess.Popen(command, env=environment, text=True, bufsize=1, **pipes)
        stack.enter_context(program)
        stack.callback(program.kill)
        return program

    with ExitStack() as stack:
        yield start


def passes(line, first, second, answer=None):
    print(line, file=first.stdin)
    assert second.stdout.readline() == f"{answer or line}\n"


def kill(program):
    program.kill()
    program.wait()


def ends(program):
    return program.communicate()[0], program.returncode


def examples_in(page, folder):
    for code in re.findall(r"^```c\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M):
        (folder / "main.c").write_text(code)
        yield folder / "main.c"


def test_the_examples_in_the_manual(build, start, tmp_path):
    results = [ends(start(build(source))) for source in examples_in("c-api.md", tmp_path)]
    assert results == [("hello\n", 0), ("99.5 at 1\n", 0), ("1.5 2.5 after 1 write\n", 0)]


def test_c_recovers_a_lock_in_which_python_was_killed(build, start, tmp_path):
    def python(opening):
        code = f"import pyfence as pf; lock = pf.Lock.{opening}; print(flush=True); input()"
        program = start(sys.executable, "-P", "-c", code)
        assert program.stdout.readline() == "\n"
        return program

    [program] = map(build, examples_in("locks.md", tmp_path))
    python("create('accounts')")
    holder = python("attach('accounts'); lock.acquire()")
    waiter = start(program)
    kill(holder)
    assert ends(waiter) == ("repairing\n", 0)
    assert ends(start(program)) == ("all is well\n", 0)


def test_a_cpp_producer_and_a_python_consumer_outlive_each_other(build, start):
    produce = [build(EXAMPLES / "cpp_channel/producer.cpp")]
    consume = [sys.executable, EXAMPLES / "cpp_channel/consumer.py"]
    producer, consumer = start(*produce), start(*consume)
    passes("first", producer, consumer)
    for _ in range(3):
        kill(producer)
        producer = start(*produce)
        assert consumer.stdout.readline() == "the producer died; waiting for another\n"
        passes("from a new producer", producer, consumer)

        kill(consumer)
        passes("unheard", producer, producer, "the consumer died; waiting for another")
        consumer = start(*consume)
        repeated = "from a new producer\n"  # if the kill came before its confirmation
        assert next(line for line in consumer.stdout if line != repeated) == "unheard\n"
        passes("to a new consumer", producer, consumer)
    assert (ends(producer), ends(consumer)) == (("", 0), ("", 0))


@pytest.mark.parametrize("victim", [None, "client", "server"])
def test_two_c_programs_notice_how_the_other_ends(victim, build, start):
    client, server = (start(build(EXAMPLES / f"c_channel/{x}.c")) for x in ("client", "server"))
    passes(12, client, client, 144)
    if victim == "client":
        kill(client)
        assert ends(server) == ("the client died\n", 1)
    elif victim == "server":
        kill(server)
        passes(13, client, client, "the server died")
    else:
        assert (ends(client), ends(server)) == (("", 0), ("", 0))
