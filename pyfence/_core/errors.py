"""The exceptions that no built-in one covers."""


class Error(Exception):
    """The base of pyfence's own exceptions."""

    __module__ = "pyfence"


class MessageTooLarge(Error, ValueError):
    """A message can never fit."""

    __module__ = "pyfence"


class LayoutError(Error, ValueError):
    """Shared memory holds something else, another version of the layout, or corrupt state."""

    __module__ = "pyfence"


class PeerDied(Error, BrokenPipeError, EOFError):
    """The process at the other end went away without closing it."""

    __module__ = "pyfence"


class OwnerDied(Error):
    """A process died while it held the lock, so what the lock guards may be half changed."""

    __module__ = "pyfence"
