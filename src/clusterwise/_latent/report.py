"""What a latent class regression says about itself: estimates with their errors, separation, and warnings."""

from functools import partial
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._latent.families import FAMILIES, Binomial
from clusterwise._latent.information import class_covariances, observed_information
from clusterwise._latent.likelihood import Batch, Likelihood
from clusterwise._latent.model import Latent
from clusterwise._latent.problem import Source
from clusterwise._latent.structure import trials_of

_MOST_PARAMETERS = 1500  # for standard errors, whose cost is their square times the rows
_PRESENT = 1e-4
_BINS = 20


def weight_unit(mean_weight: float) -> float:
    """Weights count rows, unless they are so small that they must be shares."""
    return mean_weight if mean_weight < 0.5 else 1.0


def _plain(values: Floats) -> Any:
    """JSON has no NaN."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def _at_limit(model: Latent) -> np.ndarray:
    likelihood = model.structure.likelihood
    extras = likelihood.unpack(model.parameters)[1]
    return (extras <= likelihood.limits[0] + 1e-9) | (extras >= likelihood.limits[1] - 1e-9)


def _standard_errors(model: Latent, source: Source) -> tuple[Floats, Floats]:
    """In the shapes of the raw coefficients and the raw gate. A penalised estimate has none."""
    structure = model.structure
    likelihood = model.structure.likelihood
    parameters = model.parameters
    K, width = parameters.shape
    d = likelihood.n_terms
    covariances = np.full((K, width, width), np.nan)
    if not (likelihood.ridge or likelihood.lasso) and parameters.size <= _MOST_PARAMETERS:
        free = likelihood.free(K)
        free[:, : likelihood.n_coef][(parameters[:, : likelihood.n_coef] == 0) & likelihood.is_slope] = -1
        free[:, likelihood.n_coef : -likelihood.n_gate][_at_limit(model)] = -1
        information = source.total(partial(observed_information, likelihood=likelihood, parameters=parameters))
        covariances = class_covariances(information, free)

    def errors(to_raw: Floats, start: int) -> Floats:
        block = covariances[:, start : start + to_raw.shape[1], start : start + to_raw.shape[1]]
        variances = (to_raw @ np.nan_to_num(block) * to_raw).sum(axis=2)
        undetermined = np.isnan(block.diagonal(axis1=1, axis2=2)) @ (to_raw != 0).T
        return np.sqrt(np.where(undetermined | (variances <= 0), np.nan, variances))

    to_raw = structure.to_raw(structure.slopes, 0 if likelihood.has_intercept else None)
    coef = np.stack([errors(to_raw, start) for start in range(0, likelihood.n_coef, d)], axis=1)
    coef /= structure.target_scaling.factor[:, None] if likelihood.family.is_location_scale else 1
    return coef, errors(structure.to_raw(structure.gate, len(structure.gate)), width - likelihood.n_gate)


def _tallies(batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
    """Per class: its weight, entropy, assigned weight and their posteriors; then a histogram of its posteriors."""
    shares = likelihood.posteriors(batch, parameters)
    weight = batch.unit_weight
    assigned = weight * (shares == shares.max(axis=0))
    bins = np.minimum(shares * _BINS, _BINS - 1).astype(np.int64)
    counts = [np.bincount(own, weight * (share > _PRESENT), _BINS) for own, share in zip(bins, shares, strict=True)]
    entropy = -(shares * np.log(shares + 1e-300)) @ weight
    return np.column_stack([shares @ weight, entropy, assigned.sum(axis=1), (assigned * shares).sum(axis=1), counts])


def describe_fit(model: Latent, source: Source, criteria: dict[str, Any]) -> dict[str, Any]:
    structure = model.structure
    K = len(model.parameters)
    family = model.structure.likelihood.family
    tallies = source.total(partial(_tallies, likelihood=structure.likelihood, parameters=model.parameters))
    total, entropy = tallies[:, :2].sum(axis=0).tolist()
    weights = tallies[:, 0] / total
    if not len(structure.gate):
        weights = np.exp(structure.likelihood.log_priors(np.ones((1, 1)), model.parameters)[:, 0])
    clusters = []
    for weight, extras, (_, _, assigned, sure, *counts) in zip(
        weights.tolist(), structure.raw_extras(model.parameters), tallies.tolist(), strict=True
    ):
        separation = {"mean_posterior": assigned and sure / assigned, "separation": assigned and assigned / sum(counts)}
        clusters.append(
            {"weight": weight, "parameters": family.shown(extras), **separation, "posterior_counts": counts}
        )
    unit = criteria["weight_unit"]
    coef_errors, gate_errors = (errors * np.sqrt(unit) for errors in _standard_errors(model, source))
    name = next((name for name, each in FAMILIES.items() if type(each) is type(family)), type(family).__name__)
    return {
        "family": name,
        **{key: criteria[key] for key in ("log_likelihood", "n_parameters", "aic", "bic", "sound")},
        "icl": criteria["bic"] + 2 * entropy / unit,
        "entropy": 1 - entropy / float(total * np.log(K)) if K > 1 else 1.0,
        "clusters": clusters,
        "standard_errors": {"coefficients": _plain(coef_errors), "concomitant": _plain(gate_errors)},
    }


def fit_notes(model: Latent, rows: Rows, report: dict[str, Any], asked_ridge: bool) -> list[Note]:
    likelihood = model.structure.likelihood
    notes = []
    if not report["sound"]:
        notes.append(
            "Every optimum that was found has a degenerate class, which is nearly empty or fits a handful of rows "
            "almost exactly; ask for fewer classes."
        )
    for k, j in np.argwhere(_at_limit(model)) if likelihood.family.log_spreads(np.zeros(1)) is not None else ():
        name, value = list(report["clusters"][k]["parameters"].items())[j]
        notes.append(
            f"In cluster {k} the variance floor holds, with {name} at {value:.3g}: its rows fit almost exactly."
        )
    for k, cluster in enumerate(report["clusters"]):
        if not cluster["separation"]:
            notes.append(
                f"Cluster {k} is the likeliest for no row, though it keeps a weight of {cluster['weight']:.2g}."
            )
    if weight_unit(float(rows.weight.mean())) < 1:
        notes.append("The weights are far below 1, so the criteria and standard errors scale them to a mean of 1.")
    if np.ptp(rows.Y, axis=0).max() == 0:
        notes.append("The target is constant, so there is nothing for classes to explain.")
    if not report["converged"]:
        notes.append("EM had not converged; raise max_iter.")
    if likelihood.ridge and not asked_ridge:
        notes.append("There are too few rows for so many terms, so the slopes have a ridge penalty.")
    if len(model.structure.aliased):
        notes.append(
            f"{len(model.structure.aliased)} of the terms are constant or follow from others, and are left out."
        )
    recognition = report["recognition"].notes() if report["recognition"] else []
    return recognition + list(map(Note, notes)) + _identifiability(model, rows)


def _identifiability(model: Latent, rows: Rows) -> list[Note]:
    """Hennig: the classes are identified if it takes more than K hyperplanes to cover the covariate points."""
    structure = model.structure
    K = len(model.parameters)
    if K == 1 or (rows.group is not None and len(np.unique(rows.group)) < len(rows)):
        return []
    if isinstance(structure.likelihood.family, Binomial) and trials_of(rows).max() < 2 * K - 1:
        return [Note("With so few trials in a row and no groups, a mixture of binomials is barely identifiable.")]
    own = structure.slopes[: len(structure.slopes) - structure.likelihood.n_shared]
    terms = structure.design(rows.X[:: 1 + len(rows) // 2000])[:, own].T
    ending = "that other classes may fit just as well (Hennig's condition for identifiability fails)."
    if len(own) and dense_ranks(terms).max() < K * len(own):
        return [Note(f"The inputs take so few distinct values {ending}", "warning")]
    if any(len(np.unique(term)) <= K for term in terms):
        return [Note(f"A term takes so few values {ending}")]
    return []
