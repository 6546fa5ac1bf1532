"""The tables, tests and fitted attributes of `LatentClassRegressor`."""

from collections.abc import Callable
from dataclasses import asdict
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats
from clusterwise._data.frames import Frame
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.rows import Rows
from clusterwise._data.spelling import as_index
from clusterwise._data.training import check_lengths
from clusterwise._latent.families.linked import unlinked
from clusterwise._latent.inference.estimates import COEFFICIENT, GATE, PARAMETER, Estimates
from clusterwise._latent.inference.outcomes import outcome_table
from clusterwise._latent.inference.resampling import bootstrap_draws, ratio_test
from clusterwise._latent.model import Latent
from clusterwise._latent.plan import search_of
from clusterwise._latent.prediction import LatentPredictor
from clusterwise._latent.results.profiles import Item, as_records, item_table, named_items, residual_table
from clusterwise.exceptions import InputError


def _fitted(read: Callable[[Latent], Any]) -> Any:
    """An attribute that is read from the model."""

    def value(estimator: "LatentResults") -> Any:
        check_is_fitted(estimator)
        return read(estimator._model)

    return property(value)


def _coefficient_errors(model: Latent) -> Floats:
    """The standard errors of the raw terms, and then of the intercept."""
    return model.by_equation(model.reported.errors.coefficients).copy()


def _criteria_table(model: Latent) -> pd.DataFrame:
    """The table of criteria, without the columns that do not apply to this model."""
    table = pd.DataFrame(map(asdict, model.reported.selection)).set_index("n_clusters")
    return table.loc[:, table.notna().any() | (table.columns == "cv")]


def _of_sigmas(model: Latent, by_parameter: Floats) -> Floats:
    parts = model.structure.likelihood.family.parts
    columns = np.flatnonzero([unlinked(part).is_location_scale for part in parts for _ in part.extras])
    if not len(columns):
        raise AttributeError("Only the Gaussian, Student t and censored families have a sigma.")
    return by_parameter[:, columns] if model.target_shape else by_parameter[:, columns[0]].copy()


def _random_covariance(model: Latent) -> Floats:
    likelihood = model.structure.likelihood
    if not likelihood.n_random:
        raise AttributeError("The model has no random effects.")
    return model.structure.random_covariances(likelihood.layout.unpack(model.parameters)[1])


class LatentResults(LatentPredictor):
    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        for cluster, label in zip(summary["clusters"], self._reader.class_labels, strict=False):
            cluster["known_as"] = label
        estimates = self._estimates
        structure = self._model.structure
        if not self._schema.used or (len(structure.gate) and not len(structure.slopes)):
            summary["title"] = "Latent class analysis"
            summary["items"] = as_records(self.item_table())
        return summary | {
            "bivariate_residuals": as_records(self.bivariate_residuals()),
            "estimates": estimates.records(COEFFICIENT, GATE),
            "parameter_estimates": estimates.records(PARAMETER),
            "wald_tests": estimates.wald_tests(),
            "group_column": self._reader.group_column,
            "choice_set_column": self._reader.set_column,
        }

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, z, p-value and Wald interval."""
        return self._estimates.table(arguments.share("level", level), COEFFICIENT, GATE)

    def parameter_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each class's weight, and its sigma or the like, with standard errors, and intervals within their range."""
        return self._estimates.table(arguments.share("level", level), PARAMETER)

    def item_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each class's probability of each level of each target, or its mean, with standard errors and intervals.

        Where the model has inputs, they are taken at their averages.
        """
        return item_table(self._items, self._model, arguments.share("level", level))

    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of categorical targets, the association that the classes leave: Pearson's X² over its df."""
        return residual_table(self._items, self._model)

    def classification_table(self) -> pd.DataFrame:
        """For a member of each class (a row), the probability of being assigned to each (a column)."""
        check_is_fitted(self)
        table = self._model.reported.classification
        if table is None:
            raise InputError("This model was saved without a classification table; fit it again.")
        shares = table / (table.sum(axis=1, keepdims=True) + 1e-300)
        return pd.DataFrame(shares).rename_axis(index="cluster", columns="assigned")

    def group_table(self) -> pd.DataFrame:
        """Each training group's likeliest class, its probability, those of all classes, and any random effects."""
        names = self._names
        model = self._model
        reader = self._reader
        groups = model.groups
        if groups is None or reader.group_labels is None:
            raise InputError("The model was fitted without groups; labels_ and posterior give each row's class.")
        posteriors = groups.posteriors
        columns = {"cluster": posteriors.argmax(axis=1), "probability": posteriors.max(axis=1)}
        columns |= {f"probability {k}": own for k, own in enumerate(posteriors.T)}
        if groups.effects is not None:
            structure = model.structure
            effects = np.einsum("gk,gka->ga", posteriors, groups.effects) @ structure.random_to_raw.T
            effects /= structure.target_scaling.factor
            pairs = zip(names.of_random_effects(structure), effects.T, strict=True)
            columns |= {f"random {name}": own for name, own in pairs}
        hidden = set(reader.rare_groups if reader.has_digests else ())
        shown = [f"(rare group {at + 1})" if at in hidden else label for at, label in enumerate(reader.group_labels)]
        labels = as_index(shown[: len(posteriors)], reader.group_column or "group")
        return pd.DataFrame(columns, labels)[posteriors.any(axis=1)].sort_index()

    def outcome_table(self, X: Any, y: Any = None, *, outcome: Any, level: float = 0.95, **data: Any) -> pd.DataFrame:
        """Each class's mean of an outcome, or its shares of the outcome's labels, corrected for misclassification.

        `outcome` has a value for each row, which may be missing, or names a column of X, to which `missing` then
        applies. `data` takes the further arguments of `fit`. Every row also has the Wald `statistic`, `df` and
        `p_value` of the test that the classes do not differ.
        """
        rows = self._rows_again(X, y, data)
        if self._reader.weighting is not None and data.get("sample_weight") is None:
            raise InputError("The model was fitted with weights; give sample_weight again.")
        missing_values: tuple[str, ...] = ()
        if isinstance(outcome, str):
            missing_values = MissingValues.read(self.missing, X, y)[outcome]
            outcome = Frame(X).column(outcome)
        check_lengths(len(rows), outcome=np.asarray(outcome))
        with single_threaded_libraries():
            return outcome_table(self._model, rows, outcome, missing_values, arguments.share("level", level))

    def wald_test(self, term: str, equation: str | None = None) -> dict[str, Any]:
        """Test that a term, or all those of a column, has one coefficient in all classes, in one equation or all.

        Returns the chi-squared `statistic`, its `df` and its `p_value`.
        """
        return self._estimates.wald_test(term, equation)

    def bootstrap(
        self, X: Any, y: Any = None, n_resamples: int = 200, level: float = 0.95, **data: Any
    ) -> pd.DataFrame:
        """The coefficients with bootstrap standard errors and percentile intervals. Classes are matched first.

        Give the training data again; `data` takes the further arguments of `fit`.
        """
        rows = self._rows_again(X, y, data).canonical()[0]
        tail = (1 - arguments.share("level", level)) / 2
        rngs = arguments.generator(self.random_state).spawn(arguments.whole("n_resamples", n_resamples, 2))
        draws = bootstrap_draws(self._model, rows, search_of(self.get_params()), rngs, self.n_jobs)
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        table = pd.DataFrame(self._estimates.records(COEFFICIENT, GATE))
        return table.assign(std_error=draws.std(axis=0, ddof=1), lower=lower, upper=upper)

    def likelihood_ratio_test(self, X: Any, y: Any = None, n_resamples: int = 99, **data: Any) -> dict[str, Any]:
        """Test this number of classes against one more, on targets simulated from this model.

        Give the training data as for `bootstrap`. Returns the `statistic`, its `p_value`, the `simulated` ones, and
        whether the larger fit is `sound`. If it is not, a warning says so.
        """
        rows = self._rows_again(X, y, data).canonical()[0]
        rngs = arguments.generator(self.random_state).spawn(1 + arguments.whole("n_resamples", n_resamples, 1))
        return ratio_test(self._model, rows, search_of(self.get_params()), rngs, self.n_jobs)

    def _rows_again(self, X: Any, y: Any, data: dict[str, Any]) -> Rows:
        """The training rows in the user's order, cleaned as in `fit`."""
        check_is_fitted(self)
        data = self._without_missing_targets({"X": X, "y": y, **data})
        rows = self._observed_rows(**data)
        if self._reader.class_labels and rows.known is None:
            raise InputError("The model was fitted with known classes; give them again.")
        if self._reader.group_labels is not None and (rows.group is None or rows.set_is_unit):
            raise InputError("The model was fitted with groups; give them again.")
        return self._fit.cleaning(rows)

    @property
    def _items(self) -> list[Item]:
        check_is_fitted(self)
        return named_items(self._reader, list(self._results.targets))

    @property
    def _estimates(self) -> Estimates:
        names = self._names
        return Estimates(self._model, names)

    @property
    def covariance_(self) -> pd.DataFrame:
        return self._estimates.covariance()

    @property
    def coef_se_(self) -> Floats:
        check_is_fitted(self)
        return self._by_input(_coefficient_errors(self._model)[..., :-1], np.nan)

    @property
    def concomitant_coef_(self) -> Floats:
        check_is_fitted(self)
        return self._by_input(self._model.structure.raw_gate(self._model.parameters)[:, :-1])

    @property
    def levels_(self) -> list[str]:
        """The names of the columns of the prediction."""
        check_is_fitted(self)
        return list(self._results.targets)

    intercept_se_ = _fitted(lambda model: _coefficient_errors(model)[..., -1])
    concomitant_intercept_ = _fitted(lambda model: model.structure.raw_gate(model.parameters)[:, -1])
    weights_ = _fitted(lambda model: np.array([each.weight for each in model.reported.classes]))
    weights_se_ = _fitted(lambda model: model.reported.errors.parameters[:, 0].copy())
    sigma_ = _fitted(
        lambda model: _of_sigmas(model, np.array([[*k.parameters.values()] for k in model.reported.classes]))
    )
    sigma_se_ = _fitted(lambda model: _of_sigmas(model, model.reported.errors.parameters[:, 1:]))
    random_covariance_ = _fitted(_random_covariance)
    criteria_ = _fitted(_criteria_table)
    alpha_ = _fitted(lambda model: model.structure.likelihood.ridge or model.structure.likelihood.lasso)
    log_likelihood_ = _fitted(attrgetter("report.criteria.log_likelihood"))
    n_parameters_ = _fitted(attrgetter("report.criteria.n_parameters"))
    aic_ = _fitted(attrgetter("report.criteria.aic"))
    bic_ = _fitted(attrgetter("report.criteria.bic"))
    icl_ = _fitted(attrgetter("report.criteria.icl"))
    entropy_ = _fitted(attrgetter("report.entropy"))
    n_iter_ = _fitted(attrgetter("report.n_iter"))
    converged_ = _fitted(attrgetter("report.converged"))
