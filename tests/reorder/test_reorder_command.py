"""The options, the exit status and the report."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE

from pyfence._cli import main

pytestmark = pytest.mark.one_backend

ROOT = Path(__file__).parents[2]


def test_it_runs_as_python_does_and_warns_that_nothing_was_reordered(
    command, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    code = "import sys; print(__name__, sys.argv[1:], any('_reorder' in it for it in sys.path))"
    status, out, err = command(code, "-m", "--seed", "--", "x")
    assert (status, out) == (0, "customised\n__main__ ['-m', '--seed', '--', 'x'] False\n")
    assert "warning: nothing was reordered" in err and "correct" not in err


@pytest.mark.usefixtures("command")
def test_a_module_takes_the_rest_of_the_line(tmp_path, capfd):
    (tmp_path / "module.py").write_text("import sys; print(sys.argv[1:]); sys.exit(7)")
    assert main(["reorder", "--seed", "5", "-m", "module", "--runs", "-m", "--", "x"]) == 7
    out, err = capfd.readouterr()
    assert out == "['--runs', '-m', '--', 'x']\n"
    assert "failed with status 7" in err and "--seed 5" in err and "Nothing was reordered" in err


def test_runs_stop_at_the_first_failure_and_give_its_seed(command):
    code = """
        import os
        with open("count", "a") as file:
            file.write("x")
        if os.path.getsize("count") == 3:
            os.kill(os.getpid(), 9)
    """
    status, out, _ = command(code, options=["--json", "--runs", "9", "--seed", "40"])
    report = json.loads(out)
    assert (status, report["runs"], report["seed"]) == (128 + signal.SIGKILL, 3, 42)


def test_a_hang_ends_with_all_its_processes(command):
    code = """
        import fcntl, os, signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
        os.fork()
        while True:
            signal.pause()
    """
    status, _, err = command(code, options=["--timeout", "0.5"])
    assert status == 124 and "run 1 hung" in err
    import fcntl

    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a survivor would hold it


@pytest.mark.slow
@pytest.mark.usefixtures("command")
@pytest.mark.parametrize(
    "name, options", [("SIGTERM", []), ("SIGHUP", ["--timeout=99"]), ("SIGINT", ["--timeout=99"])]
)
def test_a_signal_reaches_the_program_and_the_run_is_still_reported(tmp_path, name, options):
    number = signal.Signals[name]
    (tmp_path / "wait.py").write_text(
        "import signal, sys, time\n"
        f"signal.signal(signal.{name}, lambda *_: sys.exit(print('ending')))\n"
        "print(flush=True)\n"
        f"for _ in range({int(PATIENCE) * 50}): time.sleep(0.01)"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "pyfence", "reorder", "--seed=8", "--runs=2", *options, "wait.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background job ignores some
    ) as run:
        run.stdout.readline()
        run.send_signal(number)
        out, err = run.communicate()
    assert (run.returncode, out) == (128 + number, "ending\n")
    assert "--seed 8" in err and os.listdir(tmp_path) == ["wait.py"]


def test_the_program_inherits_descriptors_as_from_a_shell(passing):
    with open("inherited", "w") as file:
        os.set_inheritable(file.fileno(), True)
        passing(f"import os; os.write({file.fileno()}, b'x')")
    assert Path("inherited").read_text() == "x"


def test_the_manual_s_example_fails_and_the_report_names_both_lines(command):
    page = (ROOT / "docs/reorder.md").read_text(encoding="utf-8")
    example = re.search(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]
    status, _, err = command(example, options=["--runs", "20"])
    assert status == 1 and "pyfence check" in err
    first = re.search(r"overtaken.*\n +store +pid (\d+) +(.*)\n +load +pid (\d+) +(.*)", err)
    assert first[1] != first[3]
    assert first[2] == "script.py:11  words[DATA] = n"
    assert first[4].startswith("script.py:20  assert words[DATA] == n")


@pytest.mark.parametrize(
    "arguments, error",
    [
        ([], "name a script"),
        (["-m"], "name a script"),
        (["--"], "name a script"),
        (["absent.py"], "no file 'absent.py'"),
    ],
)
def test_bad_usage(arguments, error, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["reorder", *arguments])
    assert error in capsys.readouterr().err


def test_elsewhere_it_says_what_it_needs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyfence._reordering", None)
    assert main(["reorder", __file__]) == 1
    assert "needs Linux on x86-64" in capsys.readouterr().err
