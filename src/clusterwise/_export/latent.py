"""The means of a latent class regression's classes, as expressions."""

import numpy as np

from clusterwise import families
from clusterwise._core.types import Floats
from clusterwise._export.program import Expression, Program, clipped, filled, inverse, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._latent.families.joint import parts_of
from clusterwise._latent.families.linked import Linked, unlinked
from clusterwise._latent.model import Latent
from clusterwise._parts.links import LOG, LOGIT
from clusterwise.exceptions import InputError

_THROUGH_A_LINK = (
    families.Gaussian,
    families.StudentT,
    families.Gamma,
    families.Poisson,
    families.NegativeBinomial,
    families.Binomial,
    families.Bernoulli,
)


def class_means(model: Latent, lines: list[list[Expression]], terms: ExportedTerms) -> list[list[Expression]]:
    """By class, then by target, from each class's equations."""
    structure = model.structure
    family = structure.likelihood.family
    offset = [filled(terms.formula(each.tree), 0.0) for each in structure.offsets]
    by_class = []
    for own, extras in zip(lines, structure.likelihood.layout.unpack(model.parameters)[1], strict=True):
        predictors = [total([line, *offset]) if m < family.n_mean_predictors else line for m, line in enumerate(own)]
        means = []
        for part in parts_of(family):
            means += _means(part.family, predictors[part.predictors], extras[part.extras], terms.program)
        by_class.append(means)
    return by_class


def _means(family: families.Family, predictors: list[Expression], extras: Floats, program: Program) -> list[Expression]:
    kind = type(unlinked(family))  # exactly: a subclass may have another mean
    if kind in _THROUGH_A_LINK and family.mean_link is not None:
        if isinstance(family, Linked) and np.isfinite(family.floor):
            predictors = [clipped(each, family.floor * family.unit, None) for each in predictors]
        return [inverse(family.mean_link, each, program) for each in predictors]
    if kind is families.Multinomial:
        return program.softmax([0.0, *predictors])
    if kind in (families.ZeroInflatedPoisson, families.ZeroInflatedNegativeBinomial):
        zero_odds = predictors[1] if len(predictors) > 1 else float(extras[0])
        return [("*", inverse(LOGIT, ("-", 0.0, zero_odds), program), inverse(LOG, predictors[0], program))]
    if kind is families.Ordinal and isinstance(family, families.Ordinal):
        thresholds = [0.0, *np.cumsum(np.exp(extras)).tolist()]
        below = [
            program.let("below", inverse(family.noise, ("-", each, predictors[0]), program)) for each in thresholds
        ]
        return [("-", upper, lower) for lower, upper in zip([0.0, *below], [*below, 1.0], strict=True)]
    if kind is families.Censored:
        raise InputError("A censored mean needs the normal distribution function, so it cannot be exported.")
    if kind is families.ConditionalLogit:
        raise InputError("A choice depends on the other rows of its set, so it cannot be exported.")
    raise InputError(f"The family {kind.__name__} is your own, so its mean cannot be exported.")
