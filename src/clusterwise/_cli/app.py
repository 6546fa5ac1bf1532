"""The commands, and how their failures end."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError

import clusterwise
from clusterwise._cli.cluster import cluster
from clusterwise._cli.compare import compare
from clusterwise._cli.console import note
from clusterwise._cli.evaluate import evaluate
from clusterwise._cli.explain import explain
from clusterwise._cli.export import export
from clusterwise._cli.fit import fit
from clusterwise._cli.help import formatter_for
from clusterwise._cli.predict import predict
from clusterwise._cli.show import show

_OBJECTS_PER_COLLECTION = 100_000

app = App(name="clusterwise", help=clusterwise.__doc__, version=clusterwise.__version__)
_COMMANDS: list[Callable[..., None]] = [fit, predict, explain, evaluate, show, cluster, compare, export]
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    app["fit"].help_formatter = formatter_for(arguments)
    try:
        app(list(arguments), exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except (clusterwise.InputError, CycloptsError) as error:
        note(f"Error: {' '.join(str(error).splitlines())}")
        return 2
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        note(f"Error: {error.filename or 'The output'}: {error.strerror or error}; check the path and the disk.")
        return 2
    except MemoryError:
        note("Error: There is not enough memory; add --stream, or use fewer rows or columns.")
        return 2
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
    return 0


def main() -> None:
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as nohup leaves it
            signal.signal(ending, signal.default_int_handler)  # so that temporary files are removed then too
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # Imports create many objects that live to the end, so frequent garbage collection only wastes time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
