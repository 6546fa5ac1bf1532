"""Memberships from X alone: the concomitant model or, without one, what best predicts held rows' posteriors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from clusterwise._data.rows import Rows
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.sharing import is_one_of_many
from clusterwise._parts.allocation.learned import LEARNERS, Evidence, Recognition, view_of
from clusterwise._parts.allocation.logit import Logit
from clusterwise._parts.allocation.memberships import Allocation, Prior, Vote
from clusterwise._parts.choice import advantage
from clusterwise._parts.local_model import Sample
from clusterwise._parts.pooling import pools
from clusterwise._parts.splits import splits

_ALLOCATION_ROWS = 2400  # a third of them are held out, which gives an accuracy to about 2%
_AUTOMATIC = ("prior", "logistic", "density")
_ON_ALL_TERMS = "logistic on all terms"
_CLEAR_ADVANTAGE = 2.0  # standard errors


class Allocated(NamedTuple):
    name: str
    allocation: Allocation
    recognition: Recognition | None


def allocate(model: Latent, rows: Rows, asked: str, rng: np.random.Generator) -> Allocated:
    """`asked` is a learner's name, or "auto". The rows are complete."""
    structure = model.structure
    K = len(model.parameters)
    if K == 1:
        return Allocated("prior", Prior(np.ones(1)), None)
    gate = structure.likelihood.layout.unpack(model.parameters)[2]
    if not len(structure.design):
        return Allocated("prior", Prior(softmax(gate[:, 0])), None)
    rows = rows.sample(_ALLOCATION_ROWS, rng)
    Z = structure.scaling(structure.design(rows.X))
    posteriors = model.posteriors(rows)
    if len(structure.gate):
        weights = np.zeros((Z.shape[1] + 1, K))
        weights[[*structure.gate, -1]] = gate.T
        logit = Logit(weights)
        return Allocated("concomitant", logit, Recognition.of(logit.membership(Z), posteriors, rows.weight))
    prior = Prior(softmax(gate[:, 0]))
    ratios = np.log(posteriors + 1e-30) - np.log(prior.shares)
    names: tuple[str, ...] = _AUTOMATIC if asked == "auto" else (asked,)
    if not len(structure.slopes) or rows.choice_set is not None:  # an alternative says nothing of who is choosing
        names = ("prior",)

    # Hundreds of flags would drown the other terms, so they only come in as a last candidate.
    few = structure.slopes[~is_one_of_many(structure.design, rows)[structure.slopes]]
    terms = dict.fromkeys(names, few if len(few) else structure.slopes)
    if names == _AUTOMATIC and 0 < len(few) < len(structure.slopes):
        names = (*names, _ON_ALL_TERMS)
        terms[_ON_ALL_TERMS] = structure.slopes

    def learned(name: str, part: Any) -> Allocation:
        if name == "prior":
            return prior
        # The view of many terms is fitted to the posteriors, so it must not see those of held rows.
        axes = view_of(Sample.whole(Z[part][:, terms[name]], posteriors[part], rows.relative_weight[part]))
        view = np.eye(Z.shape[1])[:, terms[name]] @ axes
        found = LEARNERS[_learner(name)](
            Evidence(Z[part], rows.weight[part], posteriors[part], ratios[part], view, [view] * K)
        )
        return _by_cells(found) if isinstance(found, Vote) else found

    folds = splits(rows, _ALLOCATION_ROWS // 4, rng, n_folds=3)
    best = names[0]
    if not folds:
        return Allocated(best, learned(best, slice(None)), None)
    held = np.concatenate([fold.test for fold in folds])
    shares = {name: np.vstack([learned(name, fold.train).membership(Z[fold.test]) for fold in folds]) for name in names}
    means = model.means(replace(rows[held], group=None)).reshape(len(held), K, -1)
    # The likelihood sees classes that differ only in spread, but a few surprises can drown it in a small table.
    losses = {
        name: (
            -logsumexp(ratios[held], axis=1, b=each + 1e-3),
            (np.einsum("nk,nkq->nq", each - posteriors[held], means) ** 2).sum(axis=1),
        )
        for name, each in shares.items()
    }
    for name in names[1:]:
        gains = [advantage(*pair, rows.weight[held]) for pair in zip(losses[name], losses[best], strict=True)]
        if max(gains) > _CLEAR_ADVANTAGE and sum(gains) > 0:
            best = name
    recognition = Recognition.of(shares[best], posteriors[held], rows.weight[held])
    return Allocated(_learner(best), learned(best, slice(None)), recognition)


def _learner(candidate: str) -> str:
    return "logistic" if candidate == _ON_ALL_TERMS else candidate


def _by_cells(vote: Vote) -> Vote:
    """A vote among the means of small cells of neighbouring rows."""
    cells = pools(vote.points, np.arange(len(vote.points)))
    points = np.array([vote.points[cell].mean(axis=0) for cell in cells])
    mass = np.array([vote.mass[cell].sum(axis=0) for cell in cells])
    n_neighbors = min(max(round(vote.n_neighbors * len(cells) / len(vote.points)), 2), len(cells))
    return Vote(vote.axes, points, mass, n_neighbors)
