"""Attaches the process to the run, and then runs the sitecustomize that this one hides."""

import os
import sys


def _start() -> None:
    from importlib.util import find_spec

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]

    # Another interpreter may have no pyfence, or another. It then runs as a native peer does.
    origin = getattr(find_spec("pyfence"), "origin", None)
    if origin and os.path.samefile(os.path.dirname(origin), os.path.join(here, "..", "..")):
        try:
            from pyfence._reorder.attach import attach
        except ImportError:  # as in a second interpreter of one process
            pass
        else:
            attach()

    itself = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, itself)


if __name__ == "sitecustomize":
    _start()
