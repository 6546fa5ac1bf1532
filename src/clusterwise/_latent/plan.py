"""Fitting a latent class regression: each number of classes, the choice among them, and the allocation."""

import logging
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import entr, logsumexp

from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._latent.likelihood import Batch, Likelihood
from clusterwise._latent.model import Latent
from clusterwise._latent.problem import InMemory, MixtureProblem, Source
from clusterwise._latent.report import describe_fit, fit_notes, weight_unit
from clusterwise._latent.search import MixtureSearch, is_sound, single_class
from clusterwise._latent.structure import Roles, Structure, by_group
from clusterwise._parts.allocation.learned import LEARNERS, Evidence, view_of
from clusterwise._parts.allocation.logit import Logit
from clusterwise._parts.allocation.protocol import Allocation, Prior
from clusterwise._parts.allocation.recognition import Recognition
from clusterwise._parts.allocation.rule import Rule
from clusterwise._parts.choice import advantage
from clusterwise._parts.em import Run
from clusterwise._parts.local_model import Sample
from clusterwise._parts.splits import splits

log = logging.getLogger("clusterwise")

CRITERIA = ("bic", "aic", "icl", "cv")
_SEARCH_ROWS = 4000
_ROWS_PER_PARAMETER = 60
_ALLOCATION_ROWS = 2400
_HELD_ROWS = 1000
_AUTOMATIC = ("prior", "logistic", "density")
_CLEAR_ADVANTAGE = 2.0  # standard errors


@dataclass(frozen=True)
class Candidate:
    """The fit of one number of classes, and its row of the table of criteria."""

    run: Run[Floats, Any]
    row: dict[str, Any]


@dataclass(frozen=True)
class _Streamed:
    chunks: Chunks
    structure: Structure

    def total(self, function: Callable[[Batch], Any]) -> Any:
        structure = self.structure
        return self.chunks.total(lambda rows: reduce(operator.add, map(function, structure.batches(rows))))


@dataclass(frozen=True)
class LatentPlan:
    """With `stops_early`, larger sizes are not tried once two in a row have lost. A `brief` fit only predicts."""

    roles: Roles
    sizes: Sequence[int]
    search: MixtureSearch
    criterion: str = "bic"
    allocation: str = "auto"
    rule: Rule = Rule()
    stops_early: bool = False
    cross_validates: bool = False
    brief: bool = False

    def lighter(self) -> "LatentPlan":
        search = replace(self.search, n_init=-(-self.search.n_init // 5), tol=max(self.search.tol, 1e-5))
        return replace(self, search=search, cross_validates=False, brief=True)

    def fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Latent:
        structure = Structure.fit(rows, self.roles)
        source = InMemory(list(structure.batches(rows)))
        candidates = self.candidates(structure, rows, source, rng, n_jobs)
        chosen = min(candidates, key=self._rank)
        chosen = self._without_idle_flags(structure, rows, source, chosen, rng)
        parameters = chosen.run.parameters
        if "known" not in rows.extras:
            parameters = parameters[np.argsort(-chosen.run.statistics[1].rows.round(6), kind="stable")]
        model = Latent(
            structure, parameters, Prior(np.ones(1)), self.rule, rows.y.shape[1:], np.zeros(0, np.int64), None
        )
        return self._completed(model, rows, source, chosen, [each.row for each in candidates], rng)

    def _without_idle_flags(
        self, structure: Structure, rows: Rows, source: Source, chosen: Candidate, rng: np.random.Generator
    ) -> Candidate:
        """A flag that is constant in a class frees its slope to capture a few rows of another by chance."""
        sample = rows.sample(_SEARCH_ROWS, rng)
        likelihood = structure.likelihood
        total = float(chosen.run.statistics[1].rows.sum())
        for k, j, usual in _idle_flags(likelihood, structure.batch(sample[by_group(sample)]), chosen.run.parameters):
            start = chosen.run.parameters.copy()
            tied = replace(likelihood, dropped=(*likelihood.dropped, (k, j)))
            coef = start[k, : likelihood.n_coef].reshape(-1, likelihood.n_terms)
            coef[:, 0] = coef[:, 0] + usual * coef[:, j]
            coef[:, j] = 0
            run = self.search.climb(tied, source, start, total, rng)
            if run.objective > chosen.run.objective - 2 * np.log(len(rows)):
                likelihood = tied
                chosen.row.update(self._criteria(structure, run, source, total, float(rows.weight.mean())))
                chosen = Candidate(run, chosen.row)
        return chosen

    def refined(self, model: Latent, chunks: Chunks, sample: Rows, total: float, rng: np.random.Generator) -> Latent:
        """EM on all the rows. Slopes that the sample's fit left out stay out."""
        structure = model.structure
        old = model.report
        source = _Streamed(chunks, structure)
        coef = structure.likelihood.unpack(model.parameters)[0]
        dropped = (
            () if structure.likelihood.lasso else tuple((k, j) for k, j in np.argwhere(~coef.any(axis=1)).tolist())
        )
        run = replace(self.search, reports=True).climb(
            replace(structure.likelihood, dropped=dropped), source, model.parameters, total, rng
        )
        order = np.arange(len(coef)) if "known" in sample.extras else np.argsort(-run.statistics[1].rows, kind="stable")
        model = replace(model, parameters=run.parameters[order])
        row = self._criteria(structure, run, source, total, float(sample.weight.mean()))
        _, allocation, _ = replace(self, allocation=old["allocation"])._allocation(
            model, sample.canonical()[0].sample(_ALLOCATION_ROWS, rng), rng
        )
        report = old | describe_fit(model, source, row) | {"n_iter": len(run.history) - 1, "converged": run.converged}
        report["notes"] = fit_notes(model, sample, report, bool(self.roles.ridge))
        return replace(model, allocation=allocation, report=report)

    def _rank(self, candidate: Candidate) -> tuple[bool, float]:
        return not candidate.row["sound"], round(candidate.row[self.criterion] or 0.0, 4)

    def candidates(
        self, structure: Structure, rows: Rows, source: Source, rng: np.random.Generator, n_jobs: int | None
    ) -> list[Candidate]:
        likelihood = structure.likelihood
        found = []
        n_most = max(_SEARCH_ROWS, _ROWS_PER_PARAMETER * max(self.sizes) * likelihood.n_coef)
        sample = rows.sample(n_most, rng)
        batch = structure.batch(sample[by_group(sample)])
        single = single_class(likelihood, batch)
        total = source.total(lambda batch: float(batch.weight.sum()))
        for size, size_rng in zip(self.sizes, rng.spawn(len(self.sizes)), strict=True):
            if not self.brief and len(self.sizes) > 1:
                log.info(f"Trying {size} class{'es' * (size > 1)}")
            partial = sample is not rows
            first = replace(self.search, tol=max(self.search.tol, 1e-5)) if partial else self.search
            run = first.best(likelihood, batch, single, size, size_rng, n_jobs)
            if partial:
                run = self.search.climb(likelihood, source, run.parameters, total, size_rng)
            row = self._criteria(structure, run, source, total, float(rows.weight.mean()))
            wanted = len(self.sizes) > 1 and (self.cross_validates or self.criterion == "cv")
            found.append(
                Candidate(
                    run, row | {"cv": self._held_deviance(structure, sample, size, total, rng) if wanted else None}
                )
            )
            if self.stops_early and not any(each is min(found, key=self._rank) for each in found[-2:]):
                break
        return found

    def _criteria(
        self, structure: Structure, run: Run, source: Source, total: float, row_weight: float
    ) -> dict[str, Any]:
        likelihood = structure.likelihood
        parameters = run.parameters
        objective = run.statistics[1].objective
        if self.search.algorithm != "em":
            objective = MixtureProblem(likelihood, source).expect(parameters)[1][1].objective
        log_likelihood = float(objective) - total * structure.log_stretch
        free = likelihood.free(len(parameters))
        if likelihood.lasso:
            free[:, : likelihood.n_coef][parameters[:, : likelihood.n_coef] == 0] = -1
        n_parameters = len(np.unique(free[free >= 0]))
        unit = weight_unit(row_weight)
        bic = float(n_parameters * np.log(max(total / unit, 2)) - 2 * log_likelihood / unit)
        entropy = 0.0
        if len(self.sizes) > 1:
            entropy = source.total(
                lambda batch: entr(likelihood.posteriors(batch, parameters)).sum(axis=0) @ batch.unit_weight
            )
        return {
            "n_clusters": len(parameters),
            "log_likelihood": log_likelihood,
            "n_parameters": n_parameters,
            "aic": 2 * n_parameters - 2 * log_likelihood / unit,
            "bic": bic,
            "icl": bic + 2 * float(entropy) / unit,
            "weight_unit": unit,
            "sound": is_sound(likelihood, run, row_weight),
        }

    def _held_deviance(
        self, structure: Structure, rows: Rows, size: int, total: float, rng: np.random.Generator
    ) -> float | None:
        """Twice the negative log-likelihood of held rows, scaled to the whole table. All sizes share the folds."""
        likelihood = structure.likelihood
        search = self.lighter().search
        held = 0.0
        weight = 0.0
        for fold in splits(rows, _HELD_ROWS, np.random.default_rng(self.rule.seed)):
            train, test = (structure.batch(part[by_group(part)]) for part in (rows[fold.train], rows[fold.test]))
            run = search.best(likelihood, train, single_class(likelihood, train), size, rng, 1)
            held = held + likelihood.expected(test, run.parameters, "em", None).objective
            weight = weight + test.weight.sum()
        return float(-2 * total * (held / weight - structure.log_stretch)) if weight else None

    def _completed(
        self,
        model: Latent,
        rows: Rows,
        source: InMemory,
        chosen: Candidate,
        table: list[dict[str, Any]],
        rng: np.random.Generator,
    ) -> Latent:
        sample = rows.sample(_ALLOCATION_ROWS, rng)
        name, allocation, figures = self._allocation(model, sample, rng)
        model = replace(model, allocation=allocation)
        if self.brief:
            return model
        posteriors = model.posteriors(rows, source.batches)
        by_code = None
        if rows.group is not None:
            by_code = np.zeros((rows.group.max() + 1, posteriors.shape[1]))
            by_code[rows.group] = posteriors
        report = describe_fit(model, source, chosen.row)
        report |= {"criterion": self.criterion, "selection": table, "allocation": name, "rule": self.rule.name}
        report |= {"recognition": figures, "n_iter": len(chosen.run.history) - 1, "converged": chosen.run.converged}
        report["notes"] = fit_notes(model, rows, report, bool(self.roles.ridge))
        return replace(model, labels=posteriors.argmax(axis=1), group_posteriors=by_code, report=report)

    def _allocation(
        self, model: Latent, rows: Rows, rng: np.random.Generator
    ) -> tuple[str, Allocation, Recognition | None]:
        """The concomitant model or, without one, what best predicts held rows' posteriors; and how well it does."""
        structure = model.structure
        K = len(model.parameters)
        if K == 1:
            return "prior", Prior(np.ones(1)), None
        Z = structure.scaling(structure.design(rows.X))
        posteriors = model.posteriors(rows)
        gate = structure.likelihood.unpack(model.parameters)[2]
        if len(structure.gate):
            weights = np.zeros((Z.shape[1] + 1, K))
            weights[[*structure.gate, -1]] = gate.T
            return "concomitant", Logit(weights), Recognition.of(Logit(weights).membership(Z), posteriors, rows.weight)
        prior = Prior(np.exp(gate[:, 0] - logsumexp(gate)))
        ratios = np.log(posteriors + 1e-30) - np.log(prior.shares)
        terms = np.eye(Z.shape[1])[:, structure.slopes]
        names = _AUTOMATIC if self.allocation == "auto" else (self.allocation,)
        names = names if len(structure.slopes) else ("prior",)
        view = terms @ view_of(Sample.whole(Z @ terms, posteriors, rows.relative_weight)) if terms.size else terms

        def learned(name: str, part: Any) -> Allocation:
            evidence = Evidence(Z[part], rows.weight[part], posteriors[part], ratios[part], view, [view] * K)
            return prior if name == "prior" else LEARNERS[name](evidence)

        folds = splits(rows, _ALLOCATION_ROWS // 4, rng, n_folds=3)
        best = names[0]
        if not folds:
            return best, learned(best, slice(None)), None
        held = np.concatenate([fold.test for fold in folds])
        shares = {
            name: np.vstack([learned(name, fold.train).membership(Z[fold.test]) for fold in folds]) for name in names
        }
        means = model.means(rows[held]).reshape(len(held), K, -1)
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
            best = name if max(gains) > _CLEAR_ADVANTAGE and sum(gains) > 0 else best
        return best, learned(best, slice(None)), Recognition.of(shares[best], posteriors[held], rows.weight[held])


def _idle_flags(likelihood: Likelihood, batch: Batch, parameters: Floats) -> list[tuple[int, int, float]]:
    """Each class and two-valued term of which the class has far too few of one value, and its other value."""
    shares = batch.of_rows(likelihood.posteriors(batch, parameters)) * batch.weight / batch.weight.mean()
    idle = []
    for j in range(1, likelihood.n_terms - likelihood.n_shared) if likelihood.has_intercept else ():
        values = np.unique(batch.A[j])
        for rare, usual in (values, values[::-1]) if len(values) == 2 else ():
            found = shares @ (batch.A[j] == rare)
            expected = shares.sum(axis=1) * found.sum() / shares.sum()
            scarce = (found < 1e-3) | ((found < 0.4 * expected) & (expected >= 10))
            idle += [(k, j, usual) for k in np.flatnonzero(scarce).tolist()]
    return idle
