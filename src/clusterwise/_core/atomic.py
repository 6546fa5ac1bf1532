"""Writing a file so that a failure leaves the old one as it was."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_WRITE_BITS = 0o222


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")


def _refuse_read_only(target: Path) -> None:
    """Renaming over a file needs no right to write to it, and an administrator has that right anyway."""
    if target.exists() and not (target.stat().st_mode & _WRITE_BITS and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(target))


def check_writable(path: Path) -> None:
    """Raise now the `OSError` with which `atomic_write` would start."""
    if path.exists() and not path.is_file():
        return
    _refuse_read_only(path.resolve())
    trial = _beside(path.resolve())
    trial.touch(exist_ok=False)
    trial.unlink()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` once the block has ended without an error."""
    if Path(path).exists() and not Path(path).is_file():
        # A device or a pipe has no old content to protect, and must not be replaced by a file.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = _beside(target)
    try:
        _refuse_read_only(target)
        with temporary.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # name the user's file, not ours
    finally:
        temporary.unlink(missing_ok=True)
