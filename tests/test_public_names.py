"""What is public is kept for ever. public-names.txt lists it: add to that, and remove nothing."""

import inspect
import re
from pathlib import Path

import pytest

import pyfence as pf
from pyfence import model, multiprocessing


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def described(name, thing):
    if inspect.isclass(thing) and inspect.isfunction(thing.__init__):
        thing = thing.__init__
    if not inspect.isroutine(thing):
        return name
    parameters = list(inspect.signature(thing).parameters.values())
    words = [
        f"{'*' * (p.kind is p.KEYWORD_ONLY)}{p.name}{'=' * (p.default is not p.empty)}"
        for p in parameters
        if p.name != "self"
    ]
    return f"{name}({', '.join(words)})"


def declared_in(header):
    """What `lib` does not show: the macros, and the names of the GPU's namespace."""
    macros = set(re.findall(r"^# *define (PYFENCE_\w+)", header, re.M))
    yield from (name for name in macros if not name.endswith(("_", "_H", "_CUH")))
    if "namespace pyfence::gpu" in header:
        code = re.sub(r"/\*.*?\*/|namespace detail\n.*?namespace detail", "", header, flags=re.S)
        code = re.sub(r"private:.*?\n};", "", code, flags=re.S)
        function = r"PYFENCE_DEVICE_ [\w: ]+(?<!operator) (\w+)\("
        other = r"^(?:enum class|struct|class|constexpr \w+) (?:\S+[])] )?(\w+)"
        names = {*re.findall(function, code), *re.findall(other, code, re.M)}
        yield from (f"gpu {name}" for name in names)


def surface():
    for prefix, module in (("", pf), ("model.", model)):
        for name in module.__all__:
            thing = getattr(module, name)
            yield described(prefix + name, thing)
            # The other atomics have the members of AtomicU64.
            if inspect.isclass(thing) and not (name[-1].isdigit() and name != "AtomicU64"):
                built_in = [base for base in thing.__mro__ if base.__module__ == "builtins"]
                inherited = {member for base in built_in for member in dir(base)}
                for member in public(thing):
                    if member not in inherited:
                        yield described(f"{prefix}{name}.{member}", getattr(thing, member))
    yield from (f"multiprocessing.{name}" for name in multiprocessing.__all__)
    for name in public(pf.lib):
        if not name.startswith("pyfence_atomic_") or "_u64_" in name:
            yield f"lib.{name}"
    headers = Path(pf.get_include())
    for path in headers.rglob("*.*"):
        yield f"<{path.relative_to(headers).as_posix()}>"
        yield from declared_in(path.read_text(encoding="utf-8"))


def extends(signature, earlier):
    """Whether it has only gained optional parameters, at its end."""
    return re.fullmatch(re.escape(earlier[:-1]) + r"((, |(?<=\())\*?\w+=)+\)", signature)


def test_the_public_names_are_exactly_those_promised():
    promised = Path(__file__).with_name("public-names.txt").read_text().splitlines()
    found = set(surface())
    superseded = {old for old in {*promised} - found if any(extends(new, old) for new in found)}
    assert sorted(found | superseded) == promised


def test_a_signature_may_gain_only_optional_parameters():
    assert extends("f(a, b=, *c=)", "f(a)") and extends("f(a=)", "f()")
    assert not any(extends(new, "f(a)") for new in ("f(a, b)", "f(ab=)", "f(b=, a)", "g(a, b=)"))


@pytest.mark.parametrize("module", [pf, model], ids=["pyfence", "model"])
def test_nothing_else_looks_public(module):
    others = set(public(module)) - set(module.__all__)
    assert [name for name in others if not inspect.ismodule(getattr(module, name))] == []
