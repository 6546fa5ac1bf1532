"""Standard output carries results. Progress, notes and errors go to standard error."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.console import Console

from clusterwise import ClusterwiseWarning, InputError

_MOST_NOTES = 8


def note(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Name the file in any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def progress(spinner: bool = True) -> Iterator[None]:
    """Show the library's steps, as a spinner on a terminal, and each of its warnings once at the end."""
    console = Console(stderr=True, markup=False)
    logger = logging.getLogger("clusterwise")
    with ExitStack() as stack:
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", ClusterwiseWarning)
        show = stack.enter_context(console.status("Starting")).update if spinner and console.is_terminal else note

        class Steps(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                show(f"{record.getMessage()}...")

        logger.setLevel(logging.INFO)
        logger.addHandler(handler := Steps())
        stack.callback(logger.removeHandler, handler)
        yield
    messages = list(dict.fromkeys(str(warning.message) for warning in caught))
    for message in messages[:_MOST_NOTES]:
        note(f"Note: {message}")
    if len(messages) > _MOST_NOTES:
        note(f"Note: And {len(messages) - _MOST_NOTES:,} more of these.")
