"""The fences as Python calls. test_litmus.py and checks/instructions/ check what they order."""

import json
import platform
import sys
import sysconfig

import pytest

import pyfence as pf
from pyfence._cli import main

FENCES = [f"{kind}{name}" for kind in ("", "dma_", "io_") for name in ("mb", "wmb", "rmb")]


@pytest.mark.parametrize("name", [*FENCES, "cpu_relax"])
def test_a_fence_takes_no_argument(name):
    assert getattr(pf, name)() is None
    with pytest.raises(TypeError, match=name):
        getattr(pf, name)(pf.SEQ_CST)


@pytest.mark.parametrize("order", [pf.ACQUIRE, pf.RELEASE, pf.ACQ_REL, pf.SEQ_CST])
def test_fence_takes_each_order_by_position_or_name(order):
    assert pf.fence(order) is pf.fence(order=order) is None


@pytest.mark.parametrize(
    ("order", "error"), [(pf.RELAXED, ValueError), (5, ValueError), ("acquire", TypeError)]
)
def test_fence_refuses_anything_else_and_lists_the_orders(order, error):
    with pytest.raises(error, match=r"use pyfence\.ACQUIRE, .* or pyfence\.SEQ_CST"):
        pf.fence(order)


def test_info_has_an_instruction_for_every_fence():
    fences = pf.info()["fences"]
    assert set(fences) == {*FENCES, "acquire", "release", "seq_cst", "cpu_relax"}
    expected = {
        "x86_64": ("mfence", "compiler barrier", "sfence"),
        "aarch64": ("dmb ish", "dmb ishst", "dsb st"),
    }
    # The interpreter's, which under emulation is not the one that platform.machine() gives.
    built_for = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    machine = built_for.removeprefix("win-").replace("amd64", "x86_64").replace("arm64", "aarch64")
    if machine in expected and sys.maxsize > 1 << 32:  # a 64-bit kernel runs 32-bit programs too
        assert pf.info()["architecture"] == machine
        assert (fences["mb"], fences["wmb"], fences["io_wmb"]) == expected[machine]


def test_the_info_command_prints_the_same(capsys):
    assert main(["info", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pf.info()
    assert main(["info"]) == 0
    assert f"io_mb         {pf.info()['fences']['io_mb']}\n" in capsys.readouterr().out


def test_an_unknown_command_fails_and_lists_the_known_ones(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["infos"])
    assert stop.value.code == 2
    assert "litmus" in capsys.readouterr().err
