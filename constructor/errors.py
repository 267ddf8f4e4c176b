"""The errors that a caller is meant to catch."""

from collections.abc import Iterable


class ConstructorError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(ConstructorError, ValueError):
    """Bad data, a bad model file or a bad option. The command exits with 2."""


class NotProvedError(ConstructorError):
    """The proof does not hold or could not be reached. The command exits with 1.

    ``rows`` holds the rows at fault, counted from 0, where they are known.
    """

    def __init__(self, message: str, rows: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.rows = tuple(int(row) for row in rows)


class TooLargeError(NotProvedError):
    """The network would have more hidden nodes than ``max_nodes`` allows."""
