"""The fences and AtomicArray in numba, which calls init() through its extension entry point."""


def init() -> None:
    from . import atomic_array, fences, loops, methods  # noqa: F401
