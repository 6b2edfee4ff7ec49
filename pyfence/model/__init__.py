"""Find a missing fence on any machine, by trying every execution that a memory model allows.

def scenario():
    buf = model.Memory(64)

    def writer():
        buf[8] = 42
        buf[0] = 1

    def reader():
        if buf[0]:
            assert buf[8] == 42

    return writer, reader

model.check(scenario)  # raises Violation, and proposes pf.wmb() and pf.rmb()
"""

__all__ = [
    "Fix",
    "Incomplete",
    "Memory",
    "Result",
    "Unsupported",
    "Violation",
    "at_end",
    "check",
    "outcomes",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._check import Result, at_end, check, outcomes
    from ._errors import Fix, Incomplete, Unsupported, Violation
    from ._memory import Memory
else:
    del TYPE_CHECKING

    def __getattr__(name):
        """`import pyfence` imports this module, so the checker itself loads on first use."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _check, _errors, _memory

        modules = _check, _errors, _memory
        globals()[name] = next(vars(each)[name] for each in modules if name in vars(each))
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
