"""What a fit learned about its table, apart from the model itself. The summary is derived from the two."""

from dataclasses import dataclass, field

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._parts.conditions import Path


@dataclass(frozen=True)
class ClusterRule:
    """A row meets the rule if it meets any path. The figures compare those rows with the cluster's."""

    paths: tuple[Path, ...]
    agreement: float
    precision: float
    recall: float
    helps: bool


@dataclass(frozen=True)
class ClusterFacts:
    """`size` is the weight of the rows, and `unseen_mse` the error on the held rows that are sent here."""

    n_rows: int
    size: float
    rule: ClusterRule
    unseen_mse: float | None = None


@dataclass(frozen=True)
class Validation:
    """Errors (q,) on rows that took no part in fitting or tuning, and the variance of their targets.

    `novel` has the errors on "new_entities" and on "later_dates", where the rows depend on each other in those ways.
    """

    scheme: str
    n_rows: int
    mse: Floats
    equations_mse: Floats | None
    baseline_mse: Floats
    variance: Floats
    novel: dict[str, "Validation"] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    """A clustering has no `targets`. `n_sample_rows` is set once a fit to a sample has been refined."""

    n_rows: int
    clusters: tuple[ClusterFacts, ...]
    notes: tuple[Note, ...]
    targets: tuple[str, ...] = ()
    target_spreads: tuple[float, ...] = ()
    validation: Validation | None = None
    n_sample_rows: int | None = None
