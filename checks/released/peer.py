"""A process of the released build, which runs the statements that a test gives it."""

import os
import pickle
import subprocess
import sys

AUTHKEY = b"one for both, so that descriptors may pass"

_LOOP = f"""
import ast, gc, multiprocessing, os, pickle, queue, select, subprocess, sys, threading, time
from multiprocessing.reduction import ForkingPickler
import pyfence as pf

assert pf.__file__.startswith(os.environ["PYTHONPATH"])
multiprocessing.current_process().authkey = {AUTHKEY!r}

def passed(thing):
    return bytes(ForkingPickler.dumps(thing))

def command(*words):
    return subprocess.check_output([sys.executable, "-P", "-m", "pyfence", *words])

def serve():
    while sys.stdin.buffer.peek():
        code, names = pickle.load(sys.stdin.buffer)
        globals().update(names)
        try:
            tree = ast.parse(code)
            last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, "<test>", "exec"), globals())
            answer = True, last and eval(ast.unparse(last), globals())
        except Exception as error:
            answer = False, error.with_traceback(None)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()

serve()
"""


class Peer:
    def __init__(self, site, env):
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _LOOP],
            env=os.environ | {"PYTHONPATH": str(site)} | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def start(self, code, **names):
        pickle.dump((code, names), self.process.stdin)
        self.process.stdin.flush()

    def result(self):
        """The value of the last statement. An exception is raised here."""
        returned, value = pickle.load(self.process.stdout)
        if not returned:
            raise value
        return value

    def __call__(self, code, **names):
        self.start(code, **names)
        return self.result()

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait() == 0

    def stop(self):
        with self.process:
            self.process.kill()
