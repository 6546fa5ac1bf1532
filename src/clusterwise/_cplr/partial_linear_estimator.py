"""PartialLinearRegressor."""

from typing import Any

import numpy as np

from clusterwise._base import arguments
from clusterwise._base.method import Method
from clusterwise._base.regressor import TableRegressor
from clusterwise._cplr.model import fit_preclustered
from clusterwise._cplr.partial_linear import KERNELS, METRICS, NEIGHBOUR_COUNTS, PartialLinear
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._parts.allocation.memberships import Prior
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import InputError

MAX_NEIGHBORS = 1000


class PartialLinearRegressor(TableRegressor):
    """Least squares by SVD, plus a Nadaraya-Watson smoother of its residuals.

    Whatever is left at "auto" is chosen by leave-one-out error. The smoother keeps the training rows.
    This is a clusterwise regressor with one cluster, so `coef_` has shape (1, terms).

    Parameters
    ----------
    kernel : {"auto", "gaussian", "tricube", "epanechnikov", "triangular", "uniform"}, default="auto"
    n_neighbors : "auto" or int, default="auto"
        The rows that the smoother averages, at most 1000. The next nearest sets the bandwidth.
    metric : {"auto", "standard", "range", "relevance"}, default="auto"
        Euclidean distance on columns scaled by their standard deviation, by their range, or by how much
        they say about the residuals.
    alpha : "auto" or float, default="auto"
        A ridge penalty on the standardised columns; 0 is plain least squares. Inside a
        `PreclusteredRegressor` it shrinks toward the equation of all rows, not toward zero.
    eliminate : bool, default=False
        Drop terms by backward elimination while that lowers BIC.
    cv : int, splitter or list of (train, test) rows, optional
        The folds of the validation, and of every choice that is made on held-out rows. All of them are used.
    validate : bool, default=True
        Also measure the error on held-out rows, for the summary.
    missing : list or dict, optional
        Values to treat as missing, such as `[-1, "unknown"]`, in all columns or by column. A row whose target is
        missing is left out.
    keep_wild : bool, default=False
        Keep values such as 99999, which would otherwise be treated as data entry errors or sentinel codes.
    weighting : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts equal rows, or comes from a survey's design and leaves each row one observation.
        "auto" takes weights for counts only where they look like counts.
    random_state : int or None, default=0

    References
    ----------
    L. Torgo and J. Pinto da Costa. Clustered partial linear regression.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import PartialLinearRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (300, 1))
    >>> y = X[:, 0] + np.sin(2 * X[:, 0])
    >>> PartialLinearRegressor(validate=False).fit(X, y).score(X, y) > 0.99
    True
    """

    _name = "partial_linear"
    _title = "Partial linear regression"

    def __init__(
        self,
        *,
        kernel: str = "auto",
        n_neighbors: int | str = "auto",
        metric: str = "auto",
        alpha: float | str = "auto",
        eliminate: bool = False,
        cv: Any = None,
        validate: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.alpha = alpha
        self.eliminate = eliminate
        self.cv = cv
        self.validate = validate
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state

    def _local_model(self) -> PartialLinear:
        kernel = arguments.one_of("kernel", self.kernel, ("auto", *KERNELS))
        metric = arguments.one_of("metric", self.metric, ("auto", *METRICS))
        counts: tuple[int, ...] = NEIGHBOUR_COUNTS
        if not arguments.is_auto(self.n_neighbors):
            counts = (arguments.whole("n_neighbors", self.n_neighbors, 1),)
        if max(counts) > MAX_NEIGHBORS:
            raise InputError(f"n_neighbors can be at most {MAX_NEIGHBORS}, not {self.n_neighbors}.")
        return PartialLinear(
            kernels=("gaussian", "epanechnikov") if kernel == "auto" else (kernel,),
            neighbour_counts=counts,
            metrics=METRICS if metric == "auto" else (metric,),
            penalty=None if arguments.is_auto(self.alpha) else arguments.nonnegative("alpha", self.alpha),
            eliminate=arguments.one_of("eliminate", self.eliminate, (True, False)),
        )

    def _method(self, schema: Schema, rows: Rows) -> Method:
        local_model = self._local_model()

        def fit(train: Rows, rng: np.random.Generator) -> Model:
            return Constant.if_flat(train) or fit_preclustered(train, Prior(np.ones(1)), local_model, rng, n_jobs=1)

        return Method(fit, fit)
