"""Class probabilities from X alone: by the concomitant model, or by a model of the posteriors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, logsumexp, softmax

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.fitting.shrinkage import SIGNIFICANCE
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.request import is_one_of_many
from clusterwise._parts.allocation.learned import LEARNERS, Evidence, Recognition, view_of
from clusterwise._parts.allocation.logit import Logit
from clusterwise._parts.allocation.memberships import Allocation, Prior, Vote
from clusterwise._parts.choice import advantage
from clusterwise._parts.components import principal_axes
from clusterwise._parts.local_model import Sample
from clusterwise._parts.pooling import pools
from clusterwise._parts.splits import splits

_ALLOCATION_ROWS = 2400  # a third of them are held out, which gives an accuracy to about 2%
_CLEAR_ADVANTAGE = 2.0  # standard errors


class Allocated(NamedTuple):
    name: str
    allocation: Allocation
    recognition: Recognition | None


def allocate(model: Latent, rows: Rows, asked: str, rng: np.random.Generator) -> Allocated:
    """`asked` is a learner's name, or "auto" to choose one on held-out rows. The rows have no missing inputs."""
    structure = model.structure
    K = len(model.parameters)
    gate = structure.likelihood.layout.unpack(model.parameters)[2]
    prior = Prior(softmax(gate[:, 0]))
    if K == 1 or not len(structure.design):
        return Allocated("prior", prior, None)
    rows = rows.sample(_ALLOCATION_ROWS, rng)
    Z = structure.scaling(structure.design(rows.X))
    posteriors = model.posteriors(rows)
    if len(structure.gate):
        weights = np.zeros((Z.shape[1] + 1, K))
        weights[[*structure.gate, -1]] = gate.T
        logit = Logit(weights)
        return Allocated("concomitant", logit, Recognition.of(logit.membership(Z), posteriors, rows.weight))
    ratios = np.log(posteriors + 1e-30) - np.log(prior.shares)
    candidates = _candidates(asked, structure, rows, Z, posteriors)

    def learned(name: str, terms: Integers, part: Any) -> Allocation:
        if name == "prior":
            return prior
        # With many terms the projection is fitted to the posteriors, so it must not see the held-out rows.
        axes = view_of(Sample.whole(Z[part][:, terms], posteriors[part], rows.relative_weight[part]))
        view = np.eye(Z.shape[1])[:, terms] @ axes
        found = LEARNERS[name](Evidence(Z[part], rows.weight[part], posteriors[part], ratios[part], view, [view] * K))
        return _by_cells(found) if isinstance(found, Vote) else found

    folds = splits(rows, _ALLOCATION_ROWS // 4, rng, n_folds=3)
    if not folds:
        return Allocated(candidates[0][0], learned(*candidates[0], slice(None)), None)
    held = np.concatenate([fold.test for fold in folds])
    shares = [np.vstack([learned(*each, fold.train).membership(Z[fold.test]) for fold in folds]) for each in candidates]
    means = model.means(replace(rows[held], group=None)).reshape(len(held), K, -1)

    def losses(membership: Floats) -> tuple[Floats, Floats]:
        """Log loss detects classes that differ only in spread, but is noisy in a small table. Squared error is not."""
        errors = np.einsum("nk,nkq->nq", membership - posteriors[held], means)
        return -logsumexp(ratios[held], axis=1, b=membership + 1e-3), (errors**2).sum(axis=1)

    best = 0
    for at in range(1, len(candidates)):
        pairs = zip(losses(shares[at]), losses(shares[best]), strict=True)
        gains = [advantage(*pair, rows.weight[held]) for pair in pairs]
        if max(gains) > _CLEAR_ADVANTAGE and sum(gains) > 0:
            best = at
    recognition = Recognition.of(shares[best], posteriors[held], rows.weight[held])
    return Allocated(candidates[best][0], learned(*candidates[best], slice(None)), recognition)


def _candidates(
    asked: str, structure: Structure, rows: Rows, Z: Floats, posteriors: Floats
) -> list[tuple[str, Integers]]:
    """Each learner to try, simplest first, with the terms that it uses."""
    slopes = structure.slopes
    if not len(slopes) or rows.choice_set is not None:  # an alternative says nothing about who is choosing
        return [("prior", slopes)]
    # Hundreds of indicators would swamp the other terms, so only the last candidate uses them.
    few = slopes[~is_one_of_many(structure.design, rows)[slopes]]
    if asked != "auto":
        return [(asked, few if len(few) else slopes)]
    if 0 < len(few) < len(slopes):
        return [("prior", few), ("logistic", few), ("density", few), ("logistic", slopes)]
    is_related = len(rows) < _ALLOCATION_ROWS or _are_related(Z[:, slopes], posteriors, rows.weight)
    return [(name, slopes) for name in (("prior", "logistic", "density") if is_related else ("prior",))]


def _are_related(Z: Floats, posteriors: Floats, weight: Floats) -> bool:
    """Score tests of whether any class's posterior depends on the whitened terms, or on their pairwise products.

    They are far cheaper than cross-validation, and on a full sample a learner that wins there needs a much stronger
    signal.
    """
    axes, squares = principal_axes(centred := Z - np.average(Z, axis=0, weights=weight), Z.shape[1])
    A = with_ones(centred @ axes / np.sqrt(squares))
    for residuals in (posteriors - np.average(posteriors, axis=0, weights=weight)).T * weight:
        statistics = (A.T * residuals @ A) ** 2 / ((A.T * residuals) ** 2 @ A**2 + 1e-300)
        for block in (statistics[-1, :-1], statistics[np.triu_indices(len(squares))]):
            if block.sum() > chdtri(len(block), SIGNIFICANCE):
                return True
    return False


def _by_cells(vote: Vote) -> Vote:
    """Replace the training rows by the means of small groups of neighbours, so that the model stores no row."""
    cells = pools(vote.points, np.arange(len(vote.points)))
    points = np.array([vote.points[cell].mean(axis=0) for cell in cells])
    mass = np.array([vote.mass[cell].sum(axis=0) for cell in cells])
    n_neighbors = min(max(round(vote.n_neighbors * len(cells) / len(vote.points)), 2), len(cells))
    return Vote(vote.axes, points, mass, n_neighbors)
