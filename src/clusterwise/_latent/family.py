"""What a distribution of the target must offer to be a class of a latent class regression."""

from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np

from clusterwise._core.types import Floats
from clusterwise.exceptions import InputError

Derivatives = tuple[list[Any], dict[tuple[int, int], Any]]
_STEP = 1e-4


class Family:
    """Subclass this, and define `link` and `distribution`. The other methods can be replaced by quicker ones.

    The methods take `theta`: the linear predictor, then one value for each of `extras`. All are arrays that
    broadcast together, and may hold any real number, so a positive parameter is held as its logarithm.
    """

    extras: tuple[str, ...] = ()
    link_name: ClassVar[str] = "link"
    is_discrete: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    is_location_scale: ClassVar[bool] = False  # then the target is standardised, and the extras are log scales

    @property
    def n_predictors(self) -> int:
        return 1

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

    def mean(self, *theta: Floats) -> Any:
        return self.distribution(*theta).mean()

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return self.distribution(*theta).cdf(y)

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return self.distribution(*theta).rvs(random_state=rng)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        """Of the log density: by each parameter, and by each pair (i <= j) where that is not zero."""

        def at(*moves: tuple[int, float]) -> Any:
            moved = [value + _STEP * sum(sign for i, sign in moves if i == j) for j, value in enumerate(theta)]
            return self.log_density(y, *moved)

        first = [(at((i, 1)) - at((i, -1))) / (2 * _STEP) for i in range(len(theta))]
        second = {
            (i, j): sum(a * b * at((i, a), (j, b)) for a in (1, -1) for b in (1, -1)) / (2 * _STEP) ** 2
            for i, j in combinations_with_replacement(range(len(theta)), 2)
        }
        return first, second

    def log_spreads(self, extras: Floats) -> Floats | None:
        """(K, any): how wide each class is, for a family whose likelihood grows without limit as one narrows."""
        return extras if self.is_location_scale else None

    def shown(self, extras: Floats) -> dict[str, float]:
        """One class's extras, for the summary."""
        return dict(zip(self.extras, extras.tolist(), strict=True))

    def response(self, Y: Floats, trials: Floats) -> Floats:
        """What the other methods take as `y`, with the rows last, from the targets (n, q)."""
        return Y[:, 0]

    def equation_names(self, targets: list[str]) -> list[str]:
        return [f"{self.link_name}({target})" if self.link_name else target for target in targets]

    def for_targets(self, n_targets: int) -> "Family":
        if n_targets > 1:
            raise InputError(f"The family {type(self).__name__} takes one target; give one, or use 'gaussian'.")
        return self
