"""What a distribution of the target must offer to be a class of a latent class regression."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._parts.links import Link
from clusterwise.exceptions import InputError

Derivatives = tuple[list[Any], dict[tuple[int, int], Any]]
DIFFERENCE_STEP = 1e-4  # for central differences: the fourth root of the machine's precision


class Family:
    """The distribution of the target within a class.

    Subclass this, and define `link` and `distribution`. The other methods can be replaced by quicker ones.
    They take `theta`: the linear predictor, then one value for each of `extras`. All are arrays that
    broadcast together, and may hold any real number, so a positive parameter is held as its logarithm.

    Attributes
    ----------
    extras : tuple of str
        The names of the parameters besides the linear predictor.
    link_name : str
        How an equation's left side is written.
    is_discrete : bool

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from clusterwise.families import Family
    >>> class Exponential(Family):
    ...     link_name = "log mean"
    ...     def link(self, y):
    ...         return np.log(y)
    ...     def distribution(self, eta):
    ...         return stats.expon(scale=np.exp(eta))
    >>> float(Exponential().mean(0.0))
    1.0
    """

    name: str = "family"
    extras: tuple[str, ...] = ()
    n_columns: int = 1  # of the target and of the prediction
    n_predictors: int = 1
    mean_link: Link | None = None  # from a column's mean to its predictor, if there is a single one
    link_name: str = "link"
    is_discrete: bool = False
    has_trials: bool = False
    has_log_extras: bool = False  # then the summary shows their exponentials
    # Then the target is standardised, and the extras are log scales.
    is_location_scale: bool = False
    # On the scale of a log or of log odds, where 10 is large whatever the target's unit.
    has_unitless_predictors: bool = False

    def __init_subclass__(cls) -> None:
        """A subclass is a new family, so it inherits neither its parent's name nor closed forms that no longer hold."""
        own = set(vars(cls))
        defaults: dict[str, Any] = {"name": cls.__name__}
        if "distribution" in own:
            defaults |= {name: vars(Family)[name] for name in ("log_density", "mean")}
        if own & {"distribution", "log_density"}:
            defaults["derivatives"] = Family.derivatives
        for name in defaults.keys() - own:
            setattr(cls, name, defaults[name])

    @property
    def n_mean_predictors(self) -> int:
        """The predictors of the mean come first, and take the features and offset. Others take `zero_features`."""
        return self.n_predictors

    @property
    def parts(self) -> tuple["Family", ...]:
        """The families of targets that lie side by side."""
        return (self,)

    def link(self, y: Floats) -> Any:
        """The linear predictor that would fit each value of the target, more or less. It must be finite."""
        raise NotImplementedError

    def distribution(self, *theta: Floats) -> Any:
        """A frozen distribution of scipy.stats."""
        raise NotImplementedError

    def allows(self, y: Floats) -> Any:
        """Which values of the target are possible."""
        with np.errstate(all="ignore"):
            return np.isfinite(self.link(y))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        distribution = self.distribution(*theta)
        return distribution.logpmf(y) if self.is_discrete else distribution.logpdf(y)

    def has_density(self, y: Floats) -> Floats:
        """(columns, n): 1, but 0 where the likelihood of a continuous target is a probability."""
        return np.ones((self.n_columns, y.shape[-1]))

    def mean(self, *theta: Floats) -> Any:
        return self.distribution(*theta).mean()

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return self.distribution(*theta).cdf(y)

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return self.distribution(*theta).rvs(random_state=rng)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        """The log density's first derivatives, and its nonzero second derivatives by each pair (i <= j)."""

        def at(*moves: tuple[int, float]) -> Any:
            moved = [
                value + DIFFERENCE_STEP * sum(sign for i, sign in moves if i == j) for j, value in enumerate(theta)
            ]
            return self.log_density(y, *moved)

        first = [(at((i, 1)) - at((i, -1))) / (2 * DIFFERENCE_STEP) for i in range(len(theta))]
        second = {
            (i, j): sum(a * b * at((i, a), (j, b)) for a in (1, -1) for b in (1, -1)) / (2 * DIFFERENCE_STEP) ** 2
            for i, j in combinations_with_replacement(range(len(theta)), 2)
        }
        return first, second

    def first_extras(self, y: Floats) -> Floats:
        """The starting values of the extras."""
        return np.zeros(len(self.extras))

    def log_spreads(self, extras: Floats) -> Floats | None:
        """(K, any): how wide each class is, for a family whose likelihood grows without limit as one narrows."""
        return extras if self.is_location_scale else None

    def shown(self, extras: Floats) -> dict[str, float]:
        """One class's extras, for the summary."""
        return dict(zip(self.extras, (np.exp(extras) if self.has_log_extras else extras).tolist(), strict=True))

    def response(self, Y: Floats, trials: Floats) -> Floats:
        """What the other methods take as `y`, with the rows last, from the targets (n, q)."""
        return Y[:, 0]

    def equation_names(self, targets: list[str]) -> list[str]:
        return [f"{self.link_name}({target})" if self.link_name else target for target in targets]

    def for_targets(self, n_targets: int) -> "Family":
        if n_targets > 1:
            raise InputError(f"The family {self.name} takes one target; give one, or a list with a family for each.")
        return self

    def standardised(self, centre: Floats, factor: Floats) -> "Family":
        """The same family for the target (y - centre) × factor."""
        return self


@dataclass(frozen=True)
class SeveralTargets(Family):
    """A family for any number of targets, which are independent within a class."""

    n_targets: int = 1

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return self.n_targets

    @property
    def n_predictors(self) -> int:  # type: ignore[override]
        return self.n_targets

    def for_targets(self, n_targets: int) -> Family:
        return replace(self, n_targets=n_targets)

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return Y.T
