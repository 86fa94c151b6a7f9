"""Exceptions whose messages are shown to the user without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names it and the cause."""


class NonFiniteError(InputError):
    """Coordinates, weights or a loss contain NaN or infinity."""


class NeighborLimitError(InputError):
    """``k`` exceeds what a backend supports."""

    def __init__(self, k: int, limit: int) -> None:
        super().__init__(f"k is at most {limit} on a GPU, not {k}")
        self.limit = limit


class TrainingStoppedError(Exception):
    """A signal stopped a run, after its state was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Prefix the message of any :class:`InputError` raised in the block with ``subject``."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{subject}: "):
            raise
        error.args = (f"{subject}: {error}",)
        raise
