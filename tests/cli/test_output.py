"""What holds for the output of every command."""

import pytest
from support import python


@pytest.mark.one_backend
def test_a_name_that_the_terminal_cannot_encode_is_escaped():
    code = """
        from pyfence._cli import info, main
        info.render = lambda report: "caf\\xe9 \\u65e5 \\udc80"
        raise SystemExit(main(["info"]))
    """
    assert python(code, PYTHONIOENCODING="ascii").stdout == "caf\\xe9 \\u65e5 \\udc80\n"
