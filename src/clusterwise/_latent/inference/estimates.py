"""The estimates in the user's units and names, with their confidence intervals and Wald tests between classes."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from clusterwise._core.types import Floats
from clusterwise._core.words import nearest_names
from clusterwise._data.schema import Column
from clusterwise._latent.design.layout import ABSENT, FIXED, OWN, RANK_TOLERANCE, SHARED
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.design.terms import INTERCEPT_NAME
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.linked import unlinked
from clusterwise._latent.model import Latent
from clusterwise._summary.equations import term_names
from clusterwise.exceptions import InputError

# The three arrays that hold estimates, as in StandardErrors.
COEFFICIENT, GATE, PARAMETER = range(3)
ANY, POSITIVE, FROM_ZERO, SHARE, CORRELATION = "any", "positive", "from zero", "share", "correlation"


class Names(NamedTuple):
    """Names of the inputs, the terms (with the intercept last), each term's column, the targets and the equations."""

    inputs: list[str]
    terms: list[str]
    columns: list[str]
    targets: list[str]
    equations: list[str]

    @classmethod
    def of(cls, structure: Structure, columns: list[Column], targets: list[str]) -> "Names":
        design = structure.design
        return cls(
            [column.name for column in columns],
            [*term_names(design, columns), INTERCEPT_NAME],
            [*(design.columns(columns)[j].name for j in design.column), INTERCEPT_NAME],
            targets,
            structure.likelihood.family.equation_names(targets),
        )

    def of_random_effects(self, structure: Structure) -> list[str]:
        terms = [self.terms[j] for j in structure.random]
        return [INTERCEPT_NAME, *terms] if structure.has_random_intercept else terms


class EstimateIndex(NamedTuple):
    """Where an estimate lies: in which of the three arrays, and at which index. A shared one has no cluster."""

    cluster: int | None
    kind: int
    at: tuple[int, ...]


def raw_terms(structure: Structure) -> list[int]:
    """The place among the raw terms of each of the layout's."""
    slopes = structure.slopes.tolist()
    return [len(structure.design), *slopes] if structure.likelihood.layout.has_intercept else slopes


def places(structure: Structure, n_classes: int, n_parameters: int) -> list[EstimateIndex]:
    """Each class's coefficients, the shared ones, the concomitant model, then each class's weight and parameters."""
    layout = structure.likelihood.layout
    terms = raw_terms(structure)
    held = {(k, terms[j]) for j, labels in layout.constraints for k, label in enumerate(labels) if label == FIXED}
    by_role: dict[int, list[tuple[int, int]]] = {ABSENT: [], OWN: [], SHARED: []}
    for m, roles in enumerate(layout.roles):
        for j, role in zip(terms, roles, strict=True):
            by_role[role].append((m, j))
    classes = range(n_classes)
    gate = [len(structure.design), *structure.gate.tolist()] if len(structure.gate) else []
    return [
        *(EstimateIndex(k, COEFFICIENT, (k, m, j)) for k in classes for m, j in by_role[OWN] if (k, j) not in held),
        *(EstimateIndex(None, COEFFICIENT, (0, m, j)) for m, j in by_role[SHARED]),
        *(EstimateIndex(k, GATE, (k, j)) for k in classes[1:] for j in gate),
        *(EstimateIndex(k, PARAMETER, (k, j)) for k in classes for j in range(n_parameters)),
    ]


def shown_parameters(structure: Structure, extras: Floats, names: Names) -> list[dict[str, float]]:
    """Each class's extras as the user reads them, with the spreads and correlations of its random effects."""
    family = structure.likelihood.family
    shown = [family.shown(each) for each in structure.raw_extras(extras)]
    if isinstance(unlinked(family), Gaussian) and len(names.targets) > 1:
        labels = [f"sigma of {target}" for target in names.targets]
        shown = [dict(zip(labels, own.values(), strict=True)) for own in shown]
    if structure.likelihood.n_random:
        effects = names.of_random_effects(structure)
        for own, covariance in zip(shown, structure.random_covariances(extras), strict=True):
            spreads = np.sqrt(covariance.diagonal())
            own |= {f"sd of random {name}": spread for name, spread in zip(effects, spreads.tolist(), strict=True)}
            for a, b in zip(*np.triu_indices(len(effects), 1), strict=True):
                correlation = covariance[a, b] / (spreads[a] * spreads[b] + 1e-300)
                own[f"correlation of random {effects[a]} and {effects[b]}"] = float(correlation)
    return shown


def coefficients_at(structure: Structure, parameters: Floats) -> list[float]:
    """The estimates of the coefficient table, for other parameters."""
    arrays = structure.raw_coefficients(parameters), structure.raw_gate(parameters)
    return [float(arrays[place.kind][place.at]) for place in places(structure, len(parameters), 0)]


class Estimates:
    """The concomitant model is the equation "membership", and weights and the like are in the equation "class"."""

    def __init__(self, model: Latent, names: Names) -> None:
        self.model = model
        self.names = names
        self.parameter_names = ["weight", *model.reported.classes[0].parameters]
        self.places = places(model.structure, len(model.parameters), len(self.parameter_names))
        shown = np.array([[each.weight, *each.parameters.values()] for each in model.reported.classes])
        structure = model.structure
        arrays = structure.raw_coefficients(model.parameters), structure.raw_gate(model.parameters), shown
        self.values = np.array([arrays[place.kind][place.at] for place in self.places])

    def _label(self, place: EstimateIndex) -> tuple[int | None, str, str]:
        if place.kind == PARAMETER:
            return place.cluster, "class", self.parameter_names[place.at[-1]]
        equation = "membership" if place.kind == GATE else self.names.equations[place.at[1]]
        return place.cluster, equation, self.names.terms[place.at[-1]]

    def records(self, *kinds: int) -> list[dict[str, Any]]:
        """The estimates as plain data, with None for NaN."""
        errors = self.model.reported.errors
        arrays = errors.coefficients, errors.gate, errors.parameters
        records = []
        for place, value in zip(self.places, self.values.tolist(), strict=True):
            if place.kind in kinds:
                error = float(arrays[place.kind][place.at])
                label = dict(zip(("cluster", "equation", "term"), self._label(place), strict=True))
                records.append(label | {"estimate": value, "std_error": error if np.isfinite(error) else None})
        return records

    def table(self, level: float, *kinds: int) -> pd.DataFrame:
        table = pd.DataFrame(self.records(*kinds)).astype({"cluster": "Int64", "std_error": float})
        z = table["estimate"] / table["std_error"]
        ranges = [
            self._parameter_ranges[at[-1]] if kind == PARAMETER else ANY for _, kind, at in self.places if kind in kinds
        ]
        lower, upper = limits(table["estimate"].to_numpy(), table["std_error"].to_numpy(), np.array(ranges), level)
        tests = {} if kinds == (PARAMETER,) else {"z": z, "p_value": 2 * stats.norm.sf(z.abs())}
        return table.assign(**tests, lower=lower, upper=upper)

    @cached_property
    def _parameter_ranges(self) -> list[str]:
        """The range of each of `parameter_names`. A family's are found by transforming minus and plus infinity."""
        likelihood = self.model.structure.likelihood
        family = likelihood.family
        with np.errstate(all="ignore"):
            lowest, highest = (family.shown(np.full(len(family.extras), end)).values() for end in (-np.inf, np.inf))
        by_ends = {(0.0, 1.0): SHARE, (0.0, np.inf): POSITIVE}
        own = [by_ends.get(ends, ANY) for ends in zip(lowest, highest, strict=True)]
        q = likelihood.n_random
        return [SHARE, *own, *[FROM_ZERO] * q, *[CORRELATION] * (q * (q - 1) // 2)]

    def covariance(self) -> pd.DataFrame:
        covariance = self.model.reported.errors.covariance
        labels = pd.DataFrame(map(self._label, self.places), columns=["cluster", "equation", "term"])
        index = pd.MultiIndex.from_frame(labels.astype({"cluster": "Int64"}))
        return pd.DataFrame(np.nan if covariance is None else covariance.copy(), index, index)

    def wald_tests(self) -> list[dict[str, Any]]:
        """A test for each column that has an identified coefficient in each class."""
        own = (place for place in self.places if place.kind == COEFFICIENT and place.cluster is not None)
        columns = dict.fromkeys(self.names.columns[place.at[-1]] for place in own)
        tests = {column: self._wald_test(self._terms_named(column), None) for column in columns}
        return [{"term": column, **test} for column, test in tests.items() if test is not None]

    def wald_test(self, term: str, equation: str | None) -> dict[str, Any]:
        if not (terms := self._terms_named(term)):
            raise InputError(f"The model has no term {term!r}; {nearest_names(str(term), self.names.terms)}")
        if equation is not None and equation not in self.names.equations:
            raise InputError(f"The model has no equation {equation!r}; {nearest_names(equation, self.names.equations)}")
        test = self._wald_test(terms, equation)
        if test is None:
            raise InputError(f"The test needs two classes with their own coefficients of {term!r}, and their errors.")
        return test

    def _terms_named(self, name: str) -> set[int]:
        return {j for j, pair in enumerate(zip(self.names.terms, self.names.columns, strict=True)) if name in pair}

    def _wald_test(self, terms: set[int], equation: str | None) -> dict[str, Any] | None:
        """Test that these terms' coefficients are the same in all classes."""
        covariance = self.model.reported.errors.covariance
        chosen = {
            place.at: row
            for row, place in enumerate(self.places)
            if place.kind == COEFFICIENT and place.cluster is not None and place.at[2] in terms
            if equation in (None, self.names.equations[place.at[1]])
        }
        K = len(self.model.parameters)
        if covariance is None or not chosen or K == 1:
            return None
        rows = list(chosen.values())
        covariance = covariance[np.ix_(rows, rows)]
        if not np.isfinite(covariance).all():
            return None
        # A coefficient that a constraint leaves out has no place, and counts as 0.
        picks = dict(zip(chosen, np.eye(len(rows)), strict=True))
        none = np.zeros(len(rows))
        pairs = dict.fromkeys(at[1:] for at in chosen)
        contrasts = [picks.get((k, *pair), none) - picks.get((0, *pair), none) for pair in pairs for k in range(1, K)]
        test = wald_test(np.array(contrasts), self.values[rows], covariance)
        return test if test["df"] else None


def wald_test(contrasts: Floats, estimates: Floats, covariance: Floats) -> dict[str, Any]:
    """Test that all these contrasts of the estimates are 0. A redundant contrast takes no degree of freedom."""
    contrasts = contrasts / np.sqrt(contrasts**2 @ covariance.diagonal() + 1e-300)[:, None]
    variances, directions = np.linalg.eigh(contrasts @ covariance @ contrasts.T)
    free = variances > RANK_TOLERANCE
    statistic = float(((contrasts @ estimates @ directions[:, free]) ** 2 / variances[free]).sum())
    df = int(free.sum())
    return {"statistic": statistic, "df": df, "p_value": float(stats.chi2.sf(statistic, df))}


def limits(estimates: Floats, errors: Floats, ranges: np.ndarray, level: float) -> Floats:
    """Confidence limits (2, n) that stay within each estimate's range.

    They are Wald limits, on the log scale for a positive estimate and on Fisher's z for a correlation. A standard
    deviation that may be 0 is cut there. A share gets Wilson's, for the sample size that gives its error.
    """
    z = stats.norm.isf((1 - level) / 2) * np.array([[-1], [1]])
    wald = estimates + z * errors
    with np.errstate(all="ignore"):  # each formula is kept only for the estimates in its own range
        inside = np.clip(estimates, -1 + 1e-15, 1 - 1e-15)
        per_trial = errors**2 / (inside * (1 - inside) + 1e-300)
        spread = np.sqrt(errors**2 + (z * per_trial / 2) ** 2)
        by_range = {
            POSITIVE: estimates * np.exp(z * errors / estimates),
            FROM_ZERO: np.maximum(wald, 0),
            SHARE: np.clip((estimates + z**2 * per_trial / 2 + z * spread) / (1 + z**2 * per_trial), 0, 1),
            CORRELATION: np.tanh(np.arctanh(inside) + z * errors / (1 - inside**2)),
        }
    return np.select([ranges == name for name in by_range], list(by_range.values()), wald)
