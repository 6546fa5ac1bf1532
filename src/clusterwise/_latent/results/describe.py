"""The report of a fitted latent class regression, and the notes and warnings in its summary."""

import numpy as np
from scipy.special import softmax

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.words import count, listing
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._latent.allocation import Allocated
from clusterwise._latent.components.random_effects import factors_of
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.design.units import copies_of, thinned, trials_of
from clusterwise._latent.families.categorical import Bernoulli, Binomial
from clusterwise._latent.families.continuous import Censored
from clusterwise._latent.families.linked import unlinked
from clusterwise._latent.fitting.kernels import posterior_tallies
from clusterwise._latent.fitting.search import MixtureRun
from clusterwise._latent.inference.errors import Separated, separated, standard_errors
from clusterwise._latent.inference.estimates import Names, raw_terms, shown_parameters
from clusterwise._latent.model import ClassFacts, Criteria, Latent, LatentReport
from clusterwise._latent.reading.missing import complete_rows
from clusterwise._latent.results.profiles import bivariate_residuals
from clusterwise._summary.words import joined

_PRESENT = 1e-4  # the least posterior with which a unit might belong to a class, as in flexmix's rootogram
_BINS = 20  # of the histogram of posteriors
_REPEATED = 1.2  # copies per observation, at which standard errors are about a tenth too small
_SINGULAR = 1e-3  # relative to sigma; runs toward a variance of 0 end far below this, and others far above


def describe(
    model: Latent,
    source: BatchSource,
    rows: Rows,
    run: MixtureRun,
    criteria: Criteria,
    allocated: Allocated,
    names: Names,
    sandwich: bool,
) -> LatentReport:
    """The report without the selection and notes. `rows` are all those in the `source`, or a sample of them."""
    structure = model.structure
    K = len(model.parameters)

    def tally(batch: Batch) -> Floats:
        shares = structure.likelihood.posteriors(batch, model.parameters)
        return posterior_tallies(shares, batch.unit_weight, _BINS, _PRESENT)

    tallies = source.total(tally)
    return LatentReport(
        criteria,
        classes=_class_facts(model, tallies[:, :K], tallies[:, K:], names),
        entropy=criteria.entropy or 0.0,
        errors=standard_errors(structure, model.parameters, source, names, sandwich),
        is_sandwich=sandwich,
        allocation=allocated.name,
        recognition=allocated.recognition,
        n_iter=len(run.history) - 1,
        converged=run.converged,
        classification=tallies[:, :K],
        bivariate_residuals=bivariate_residuals(model, complete_rows(rows, structure.required)),
    )


def _class_facts(model: Latent, classification: Floats, histograms: Floats, names: Names) -> tuple[ClassFacts, ...]:
    structure = model.structure
    likelihood = structure.likelihood
    weights = classification.sum(axis=1) / classification.sum()
    if not len(structure.gate):
        weights = softmax(model.parameters[:, -1])
    shown = shown_parameters(structure, likelihood.layout.unpack(model.parameters)[1], names)
    assigned = classification.sum(axis=0)
    mean_posteriors = classification.diagonal() / (assigned + 1e-300)
    separations = assigned / (histograms.sum(axis=1) + 1e-300)
    figures = mean_posteriors.tolist(), separations.tolist(), histograms.tolist()
    return tuple(map(ClassFacts, weights.tolist(), shown, *figures))


def fit_notes(
    model: Latent, source: BatchSource, rows: Rows, names: Names, algorithm: str, n_incomplete: float, asked_ridge: bool
) -> tuple[Note, ...]:
    """`n_incomplete` rows were left out because of missing inputs."""
    structure = model.structure
    is_maximum = model.reported.converged and algorithm == "em"  # only there does a long Newton step show separation
    separations = separated(structure, model.parameters, source) if is_maximum else []
    return (
        *_optimum_notes(model, model.reported),
        *_separation_notes(separations, structure, names),
        *_boundary_notes(model),
        *_shrinkage_notes(structure, names),
        *_data_notes(structure, rows, names, n_incomplete, asked_ridge),
        *_sampling_notes(structure, rows),
        *_identifiability_notes(model, rows),
    )


def _optimum_notes(model: Latent, report: LatentReport) -> list[Note]:
    likelihood = model.structure.likelihood
    texts = []
    if (found := report.recognition) and not found.recognisable and len(model.structure.slopes):
        texts.append(
            f"The classes cannot be recognised from X: it tells them apart for {found.accuracy:.0%} of rows, and "
            f"always guessing the largest gets {found.blind_accuracy:.0%}. One prediction may then fit no class; "
            "predict_per_cluster (predict --per-cluster) gives each class's answer."
        )
    if not report.criteria.sound:
        texts.append(
            "Every optimum that was found has a degenerate class, which is nearly empty or fits a handful of rows "
            "almost exactly; ask for fewer classes."
        )
    parts = likelihood.family.parts
    is_spread = [part.log_spreads(np.zeros((1, 1))) is not None for part in parts for _ in part.extras]
    for k, j in np.argwhere(likelihood.at_limit(model.parameters)[:, : len(is_spread)] & np.array(is_spread, bool)):
        name, value = list(report.classes[k].parameters.items())[j]
        texts.append(f"In class {k}, {name} is at the variance floor of {value:.3g}: its rows fit almost exactly.")
    for k, facts in enumerate(report.classes):
        if not facts.separation:
            texts.append(f"Class {k} is the likeliest for no row, though it has a weight of {facts.weight:.2g}.")
    if len(report.selection) > 1 and len(model.parameters) > 2 and report.allocation in ("logistic", "density"):
        texts.append(
            "The inputs tell the classes apart, but the likelihood gives all rows the same class weights, which can "
            "split one class in two; compare a fit with concomitant columns."
        )
    if not report.converged:
        texts.append("EM had not converged; raise max_iter.")
    notes = list(map(Note, texts))
    if len(model.parameters) == 1 and len(model.structure.gate):
        text = "With one class there are no class weights, so the concomitant columns play no part."
        notes.append(Note(text, "warning" if len(report.selection) == 1 else "caveat"))
    return notes


def _boundary_notes(model: Latent) -> list[Note]:
    """A note on the classes whose random effects have a singular covariance."""
    likelihood = model.structure.likelihood
    if not likelihood.n_random:
        return []
    factors = factors_of(likelihood.layout.unpack(model.parameters)[1], likelihood.n_random)
    classes = np.flatnonzero(np.linalg.svd(factors, compute_uv=False).min(axis=1) < _SINGULAR).tolist()
    text = (
        f"In {_named(classes)} the fit is singular: a random effect has a variance of 0 or follows from the others. "
        "The standard errors of their spreads and correlations do not hold there; compare a fit with fewer."
    )
    return [Note(text)] if classes else []


def _named(classes: list[int]) -> str:
    return f"{'classes' if len(classes) > 1 else 'class'} {listing(classes)}"


def _shrinkage_notes(structure: Structure, names: Names) -> list[Note]:
    notes = []
    for each in structure.likelihood.shrunken:
        levels = f"The {len(each.known):,} levels of {names.inputs[each.column]!r}"
        variances = each.variances * ~each.is_null + each.trend_variances
        spreads = np.sqrt(variances) / structure.predictor_scaling.factor[: len(variances)]
        shown = listing(float(f"{spread:.3g}") for spread in spreads)
        text = (
            f"{levels} have shrunken effects, with a standard deviation of {shown}. "
            "It counts as one parameter, and the log-likelihood integrates the effects out."
        )
        if each.trends.size:
            text += " Some inputs differ between these levels, so their slopes come from within them."
        elif each.is_null.all():
            text = f"{levels} differ no more than by chance, so they have no effects."
        notes.append(Note(text, "assurance"))
    return notes


def _separation_notes(found: list[Separated], structure: Structure, names: Names) -> list[Note]:
    notes = []
    if structure.likelihood.item_stacks and (classes := sorted({k for k, _, _ in found if k is not None})):
        which = _named(classes)
        notes.append(Note(f"In {which} an answer has a probability of 0 or 1, where its standard error does not hold."))
        found = [each for each in found if each.equation is None]
    if not found:
        return notes
    where = []
    for cluster, equation, terms in found:
        place = "the concomitant model" if equation is None else f"{names.equations[equation]} of class {cluster}"
        where.append(f"{listing([names.terms[j] for j in terms])} in {place}")
    text = (
        f"There is separation by {joined(where, 4)}. The data push these coefficients without limit and only a weak "
        "prior keeps them finite, so their signs hold, but not their sizes or standard errors."
    )
    return [Note(text), *notes]


def _data_notes(structure: Structure, rows: Rows, names: Names, n_incomplete: float, asked_ridge: bool) -> list[Note]:
    likelihood = structure.likelihood
    texts = []
    if n_incomplete > 0.5:
        texts.append(
            f"The likelihood leaves out {count(round(n_incomplete), 'row')} with a missing input, since imputed "
            "values can form a class of their own. Such a row is still predicted."
        )
    if np.isnan(rows.X.sum()):
        # The rows of a level without a term look like missing values.
        with_rare = [j for j, known in structure.design.known.items() if len(known) < rows.n_levels[j]]
        filled = np.setdiff1d(np.flatnonzero(np.isnan(rows.X).any(axis=0)), [*structure.required, *with_rare])
        if len(filled):
            texts.append(
                f"Too few rows have a value of {listing([names.inputs[j] for j in filled])}, so the mean is "
                "imputed. A class may then merely collect those rows; compare a fit without such columns."
            )
    if np.ptp(rows.Y, axis=0).max() == 0:
        texts.append("The target is constant, so there is nothing for classes to explain.")
    if likelihood.ridge and not asked_ridge:
        texts.append("There are too few rows for so many terms, so the slopes have a ridge penalty.")
    if len(structure.aliased):
        texts.append(f"{len(structure.aliased)} of the terms are constant or collinear, and are left out.")
    if isinstance(family := likelihood.family, Censored) and family.has_limits:
        scaling = structure.target_scaling
        limits = np.array([family.lower, family.upper]) / scaling.factor + scaling.centre
        shown = " and ".join(f"{round(limit, 12) + 0.0:.6g}" for limit in limits if np.isfinite(limit))
        texts.append(f"The target counts as censored at {shown}. The equations are those of its uncensored value.")
    return list(map(Note, texts))


def _sampling_notes(structure: Structure, rows: Rows) -> list[Note]:
    """Notes on sampling weights, duplicated rows and skipped targets."""
    notes = []
    if rows.sampling_weight is not None:
        text = (
            "The weights are taken as sampling weights. The log-likelihood is scaled to the sample, the errors are "
            f"sandwich errors, and the criteria allow for a design effect of {structure.likelihood.weight_unit:.2f}."
        )
        notes.append(Note(text, "assurance"))
    elif rows.count is not None and rows.group is None and (copies := rows.weight.sum() / rows.count.sum()) > _REPEATED:
        text = (
            f"Each observation occurs {copies:.2g} times on average, and chance does not explain the repeats. The "
            "likelihood counts every copy. If they are duplicates, the criteria favour too many classes and the "
            "standard errors are too small; drop them, or give each row once with a sampling weight."
        )
        notes.append(Note(text))
    if rows.skipped is not None and rows.skipped.any():
        share = np.average(rows.skipped.any(axis=1), weights=copies_of(rows))
        text = (
            f"{100 * share:.3g}% of the rows lack some targets, and count with those that they have. That is valid "
            "if the answers are missing at random."
        )
        notes.append(Note(text))
    return notes


def _identifiability_notes(model: Latent, rows: Rows) -> list[Note]:
    """Hennig: the classes are identified if it takes more than K hyperplanes to cover the covariate points.

    References: C. Hennig (2000), Identifiability of models for clusterwise linear regression, Journal of
    Classification 17, 273-296.
    """
    structure = model.structure
    K = len(model.parameters)
    if K == 1 or (rows.group is not None and len(np.unique(rows.group)) < len(rows)):
        return []
    family = unlinked(structure.likelihood.family)
    criteria = model.reported.criteria
    if criteria.g2_df is not None and criteria.g2_df < 0:
        return [Note("There are more parameters than the table of answers can determine; ask for fewer classes.")]
    if isinstance(family, Binomial | Bernoulli) and trials_of(rows).max() * family.n_columns < 2 * K - 1:
        return [Note("With so few trials in a row and no groups, a mixture of binomials is barely identifiable.")]
    layout = structure.likelihood.layout
    own = np.array(raw_terms(structure), dtype=np.int64)[layout.own_terms][int(layout.has_intercept) :]
    terms = structure.design(thinned(rows).X)[:, own].T
    ending = "that other classes may fit just as well (Hennig's condition for identifiability fails)."
    if len(own) and dense_ranks(terms).max() < K * len(own):
        return [Note(f"The inputs take so few distinct values {ending}", "warning")]
    if any(len(np.unique(term)) <= K for term in terms):
        return [Note(f"A term takes so few values {ending}")]
    return []
