"""What a fit of a latent class regression found, beside its parameters."""

from dataclasses import dataclass

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._parts.allocation.learned import Recognition


@dataclass(frozen=True)
class Criteria:
    """The criteria of one number of classes, with the weights divided by `weight_unit`. `sound` means not degenerate.

    Of `n_starts` runs, `n_finished` continued to convergence, and `n_at_best` of those reached this optimum. A model
    from an older file lacks the figures after `cv`.
    """

    n_clusters: int
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    icl: float
    weight_unit: float
    sound: bool
    cv: float | None = None
    adjusted_bic: float | None = None
    entropy: float | None = None
    equal_variances: bool | None = None
    n_starts: int | None = None
    n_finished: int | None = None
    n_at_best: int | None = None
    g2: float | None = None
    g2_df: int | None = None
    g2_p_value: float | None = None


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
    """Errors of the raw coefficients, the raw gate, and each class's weight and parameters, or NaN if there is none.

    The `covariance` follows the order of `estimates.places`. `root` times its transpose is that of the scaled
    parameters.
    """

    coefficients: Floats
    gate: Floats
    parameters: Floats
    covariance: Floats | None
    root: Floats | None


@dataclass(frozen=True)
class LatentReport:
    """`selection` has the criteria of each number of classes that was tried, and `entropy` is relative.

    `classification` (K, K) has each class's weight by the class that its units are assigned to. The
    `bivariate_residuals` (items, items) are NaN for a pair that has none.
    """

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
    classification: Floats | None = None
    bivariate_residuals: Floats | None = None
