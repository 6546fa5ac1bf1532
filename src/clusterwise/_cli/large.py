"""Fitting a file that is too large for memory, or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import note
from clusterwise._cli.options import Flag, Reading, noting
from clusterwise._cli.training import Job, fit_arguments

if TYPE_CHECKING:
    from clusterwise.files import Table

_TIMEOUT = 10  # seconds


@Parameter(name="*", group=Group("Large tables", sort_key=4))
@dataclass(frozen=True)
class Scale:
    stream: Flag = False
    """Fit a sample, then refine in chunks. It turns itself on for a table that would not fit in memory."""
    sample_rows: int | None = None
    """The size of that sample. By default 40,000, or 200,000 for the method auto."""
    scheduler: str | None = None
    """A Dask scheduler to share the work, such as tcp://127.0.0.1:8786."""

    def fit(
        self,
        model: Any,
        data: Path,
        reading: Reading,
        method: str,
        job_of: Callable[["Table"], Job],
        grouped: bool,
        seed: int,
    ) -> Any:
        """Returns the fitted model, which is a classifier in place of `model` where the target asks for one."""
        from clusterwise.files import fits_in_memory, is_parquet, sample_table

        if self.sample_rows is not None and self.sample_rows < 100:
            raise InputError("--sample-rows must be 100 or more.")
        with self._dask_backend():
            streams = self.stream or not fits_in_memory(data)
            if streams:
                if not self.stream:
                    note("Note: The table would not fit in memory, so it is streamed.")
                model.check_refinable(grouped)
                parts = reading.parts(data)
                table, n_rows = sample_table(
                    _with_progress(parts),
                    self.sample_rows or model.sample_rows,
                    seed,
                    usable=lambda piece: job_of(piece).usable_rows(),
                    nominal=lambda piece: job_of(piece).nominal_columns(),
                )
            job = job_of(table if streams else reading.read(data))
            if method == "auto":
                job = job.classifying_if_labels()
                model = job.model
            is_sample = streams and n_rows > len(job.table.cells)
            if is_sample and (empty := table.empty_names):
                note(f"Note: Left out {', '.join(empty)}, with no value in any row that is used.")
                job = replace(job, options=replace(job.options, drop=(*job.options.drop, *empty)))
            with noting(job.table):
                arguments = fit_arguments(method, replace(job, quiet=job.quiet or is_sample))
            with job.table.numbering():
                model.fit(**arguments)
            model.metadata_ |= job.table.conventions
            if is_sample:
                job = replace(
                    job, table=replace(table, cells=table.cells.head(0)), quiet=True, columns=model.summary()["columns"]
                )
                printed = set(table.notes)
                pieces = [partial(_pieces, part, method, job, table.conventions, printed) for part in parts]
                model.refine(clusterwise.Stream(pieces, on_dask=self.scheduler is not None and is_parquet(data)))
                if left_out := n_rows - model.summary()["n_rows"]:
                    note(f"Note: Left out {left_out:,} of {n_rows:,} rows, which lack a usable target or a weight.")
        return model

    @contextmanager
    def _dask_backend(self) -> Iterator[None]:
        if self.scheduler is None:
            yield
            return
        import joblib

        try:
            from distributed import Client, KilledWorker
            from distributed.comm import CommClosedError

            client = Client(self.scheduler, timeout=_TIMEOUT)
        except ImportError:
            raise InputError("--scheduler needs Dask; run: pip install 'clusterwise[dask]'.") from None
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {self.scheduler}; check the address.") from None
        with client:
            try:
                client.wait_for_workers(1, timeout=_TIMEOUT)
            except TimeoutError:
                raise InputError(f"The scheduler at {self.scheduler} has no workers; start some.") from None
            try:
                with joblib.parallel_config("dask"):
                    yield
            except (CancelledError, CommClosedError, KilledWorker):
                raise InputError(f"The cluster at {self.scheduler} failed during the fit; see its logs.") from None


def _with_progress(parts: list[Callable[[], Iterator["Table"]]]) -> Iterator["Table"]:
    n_rows = 0
    for number, table in enumerate(table for part in parts for table in part()):
        if number % 20 == 0:
            logging.getLogger("clusterwise").info(
                f"Drawing a sample, {n_rows:,} rows in" if number else "Drawing a sample"
            )
        n_rows += len(table.cells)
        yield table


def _pieces(
    part: Callable[[], Iterator["Table"]], method: str, job: Job, conventions: dict[str, Any], printed: set[str]
) -> Iterator[dict[str, Any]]:
    for table in part():
        piece = table.assuming(conventions)
        with noting(piece, printed):
            arguments = fit_arguments(method, replace(job, table=piece))
        yield arguments
