import json
import os
import shutil
import subprocess

import pytest

import pyfence as pf
from pyfence._cli import main

pytestmark = pytest.mark.one_backend


def config(capsys, *options):
    assert main(["config", *options]) == 0
    return capsys.readouterr().out.strip()


def test_cflags_point_at_the_headers(capsys):
    assert json.loads(config(capsys, "--cflags", "--json")) == {"cflags": [f"-I{pf.get_include()}"]}
    assert os.path.isfile(os.path.join(pf.get_include(), "pyfence", "fences.h"))


def test_without_options_both_kinds_of_flag_are_printed(capsys):
    both = f"{config(capsys, '--cflags')} {config(capsys, '--libs')}"
    assert config(capsys) == config(capsys, "--libs", "--cflags") == both


@pytest.mark.skipif(os.name == "nt" or not shutil.which("cc"), reason="needs cc")
def test_the_flags_build_a_program(capsys, tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <pyfence/fifo.h>\nint main(void) { return pyfence_fifo_nbytes(256) != 640; }\n"
    )
    command = f"cc main.c {config(capsys)} -o main && ./main"
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)


def test_cmakedir_holds_the_package_and_follows_the_flags_on_a_line_of_its_own(capsys):
    folder = config(capsys, "--cmakedir")
    assert os.path.isfile(os.path.join(folder, "pyfence-config.cmake"))
    assert json.loads(config(capsys, "--cmakedir", "--json")) == {"cmakedir": folder}
    assert config(capsys, "--cmakedir", "--libs").splitlines() == [config(capsys, "--libs"), folder]
