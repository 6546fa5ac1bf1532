"""What a fit of a latent class regression found, beside its parameters."""

from dataclasses import dataclass

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._parts.allocation.recognition import Recognition


@dataclass(frozen=True)
class Criteria:
    """Of one number of classes. `weight_unit` counts as one row, and a fit that is not `sound` is degenerate."""

    n_clusters: int
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    icl: float
    weight_unit: float
    sound: bool
    cv: float | None = None


@dataclass(frozen=True)
class ClassFacts:
    """`parameters` are those besides the equations, such as sigma. `posterior_counts` is a histogram.

    `mean_posterior` is that of the units for which the class is the likeliest, and `separation` is their share of
    all the units that might belong to it.
    """

    weight: float
    parameters: dict[str, float]
    mean_posterior: float
    separation: float
    posterior_counts: list[float]


@dataclass(frozen=True)
class StandardErrors:
    """In the shapes of the raw coefficients, the raw gate, and each class's weight and parameters. NaN is none.

    The `covariance` follows the order of `estimates.places`.
    """

    coefficients: Floats
    gate: Floats
    parameters: Floats
    covariance: Floats | None


@dataclass(frozen=True)
class LatentReport:
    """`selection` has the criteria of each number of classes that was tried, and `entropy` is relative."""

    criteria: Criteria
    selection: tuple[Criteria, ...]
    criterion: str
    classes: tuple[ClassFacts, ...]
    entropy: float
    errors: StandardErrors
    is_sandwich: bool
    allocation: str
    recognition: Recognition | None
    n_iter: int
    converged: bool
    notes: tuple[Note, ...]
