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
    """`size` is the weight of the rows. The held-out rows sent here give the error, mean target and mean prediction."""

    n_rows: int
    size: float
    rule: ClusterRule
    unseen_mse: float | None = None
    unseen_actual: float | None = None
    unseen_expected: float | None = None


@dataclass(frozen=True)
class Measures:
    """The mean deviance and, for yes or no, the AUC of each model: "whole", "equations", "baseline" and "null".

    `calibration` (bands, 3) has the share, mean prediction and mean target of each band of predictions. For
    three or more labels, each model has `confusions`: the shares of the rows by actual and by predicted label.
    """

    deviances: dict[str, float]
    aucs: dict[str, float]
    calibration: Floats
    confusions: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Validation:
    """Errors (q,) on rows that took no part in fitting or tuning, and the variance of their targets.

    `novel` has the errors on "new_entities" and on "later_dates", where the rows depend on each other in those ways.
    `intervals` has one of 95% for each headline measure. Where rows were `censored`, their own measures lead.
    """

    scheme: str
    n_rows: int
    mse: Floats
    equations_mse: Floats | None
    baseline_mse: Floats
    variance: Floats
    novel: dict[str, "Validation"] = field(default_factory=dict)
    measures: Measures | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    censored: dict[str, float] = field(default_factory=dict)

    @property
    def is_exact(self) -> bool:
        """Whether the errors are mere rounding."""
        return bool(self.mse.mean() < 1e-10 * self.variance.mean())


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
