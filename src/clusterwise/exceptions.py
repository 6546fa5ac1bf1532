"""The errors and the warning that the package raises."""


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class ModelFileError(InputError):
    """A model cannot be written to a file or read from one."""


class ClusterwiseWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""
