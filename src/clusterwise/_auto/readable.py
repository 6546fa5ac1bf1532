"""The readable model: a sum of terms. The same object predicts, and is printed, explained, exported and saved."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from clusterwise._auto.forms import Form
from clusterwise._auto.terms import Curve, EffectTable, Intercept, Line, Term, summed
from clusterwise._core.arrays import by_column
from clusterwise._core.types import Floats, Integers
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.outliers import OutlyingValues
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import EVERYWHERE, Condition, Paths, meets, segment_of
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import Link
from clusterwise._parts.loss import Loss


@dataclass(frozen=True)
class Segment:
    """The rows that meet the `rule`. Its terms are those with any of the `conditions`, which hold throughout it.

    `errors` holds the standard errors of its equation.
    """

    rule: Paths
    conditions: tuple[Paths, ...]
    name: str | None = None
    errors: Linear | None = None


# A cut is kept as "significant", or as "requested" by the number of segments. The others say why one was not.
Verdict = Literal["significant", "requested", "chance", "smooth", "small", "not requested"]


@dataclass(frozen=True)
class TestedCut:
    """The evidence that the effects of the `differing` columns change at the `condition`, `within` a rule's rows.

    `p_value` allows for the search, and `gain` is a share of the loss. Where the first of those columns is a number,
    it has the `slopes` on the side that meets the condition and on the other.
    """

    within: Paths
    condition: Condition
    p_value: float
    gain: float
    differing: tuple[int, ...]
    verdict: Verdict
    slopes: tuple[float, float] | None


@dataclass(frozen=True)
class Readable:
    """link(prediction) = the sum of the terms whose condition a row meets, and then the `bounds`.

    The first term is the intercept of all rows, and every row lies in exactly one segment. The `cuts` are those that
    made the segments, and then the best one that was rejected. The `forms` are those that the user gave to columns.

    The rest is what a fit of the same terms to more rows needs: the bounds at which the target is censored, the
    weight that the penalties count as one observation, and the signs of the monotone columns.
    """

    design: Design
    terms: tuple[Term, ...]
    segments: tuple[Segment, ...]
    loss: Loss
    bounds: Bounds = Bounds()
    cuts: tuple[TestedCut, ...] = ()
    censoring: Bounds = Bounds()
    unit_weight: float = 1.0
    monotone: dict[int, int] = field(default_factory=dict)
    forms: dict[int, Form] = field(default_factory=dict)

    @property
    def link(self) -> Link:
        return self.loss.link

    @property
    def intercept(self) -> float:
        return float(self.terms[0].heights[0])

    @property
    def rules(self) -> list[Paths]:
        return [segment.rule for segment in self.segments]

    @cached_property
    def by_condition(self) -> dict[Paths, list[Term]]:
        found: dict[Paths, list[Term]] = {}
        for term in self.terms:
            found.setdefault(term.condition, []).append(term)
        return found

    @property
    def interactions(self) -> list[Paths]:
        """The conditions that make no segment."""
        return [each for each in self.by_condition if all(each not in own.conditions for own in self.segments)]

    def labels(self, X: Floats) -> Integers:
        return segment_of(self.rules, X)

    def score(self, X: Floats) -> Floats:
        X = by_column(X)
        score = np.zeros(len(X))
        for condition, terms in self.by_condition.items():
            score += sum(term(X) for term in terms) * meets(condition, X)
        return score

    def scores(self, X: Floats) -> Floats:
        """(n, K): the score that each row would have with each segment's terms."""
        X = by_column(X)
        scores = np.zeros((len(self.segments), len(X)))
        for condition, terms in self.by_condition.items():
            value = sum(term(X) for term in terms)
            owners = [k for k, segment in enumerate(self.segments) if condition in segment.conditions]
            if owners:
                scores[owners] += value
            else:
                scores += value * meets(condition, X)
        return scores.T

    @cached_property
    def given(self) -> "Readable":
        """With only the terms of the columns that have a form."""
        return replace(self, terms=tuple(term for term in self.terms if self.forms.keys() & term.columns))

    def score_beyond(self, X: Floats, edges: Floats) -> Floats:
        """What a row's score owes to lying outside `edges` (2, p). A date keeps its place in the calendar."""
        outside = np.flatnonzero(((edges[0] > X) | (edges[1] < X)).any(axis=1))
        excess = np.zeros(len(X))
        if len(outside):
            X = X[outside]
            inside = np.clip(X, *edges)
            excess[outside] = sum((term(X) - term(inside)) * meets(term.condition, X) for term in self.trends)
        return excess

    @property
    def trends(self) -> list[Term]:
        """The terms that go on changing beyond a column's range."""
        return [
            term
            for term in self.terms
            if isinstance(term.basis, Line | Curve) and term.basis.source.part in ("value", "log")
        ]

    @property
    def score_bounds(self) -> Bounds:
        """The bounds on the link's scale."""
        ends = self.bounds.low, self.bounds.high
        return Bounds(*(None if end is None else float(self.link(np.array(end))) for end in ends))

    def mean(self, score: Floats) -> Floats:
        return self.bounds(self.link.inverse(score))

    def predict(self, X: Floats) -> Floats:
        return self.mean(self.score(X))

    def shifted(self, step: float) -> "Readable":
        first, *others = self.terms
        return replace(self, terms=(replace(first, coef=first.coef + step), *others))

    @property
    def ruled_columns(self) -> set[int]:
        """Those that a segment's rule names."""
        return {condition.column for paths in self.rules for path in paths for condition in path}

    @cached_property
    def far_values(self) -> dict[int, OutlyingValues]:
        """By column, the values that its usual terms read as missing."""
        return {each.column: each.without for term in self.terms for each in term.basis.sources if each.without}

    @cached_property
    def differing_columns(self) -> set[int]:
        """Those whose effect is not the same in all segments."""
        coef = np.array([self.equation(segment.conditions).coef for segment in self.segments])
        columns = np.append(self.design.column, [line.source.column for line in self._logarithms]).astype(np.int64)
        curved = [term.columns[0] for segment in self.segments for term in self.own_effects(segment)]
        return {*columns[np.ptp(coef, axis=0) > 1e-9 * np.abs(coef[0])].tolist(), *curved}

    @cached_property
    def _logarithms(self) -> list[Line]:
        lines = (term.basis for term in self.terms if isinstance(term.basis, Line))
        return list(dict.fromkeys(line for line in lines if line.source.part == "log"))

    def printed_design(self, names: list[str]) -> Design:
        """The terms of an `equation`: those of the design, and then the logarithms. `names` are the columns'."""
        design = self.design
        columns = [line.source.column for line in self._logarithms]
        return replace(
            design,
            column=np.append(design.column, len(names) + np.arange(len(columns))),
            level=np.append(design.level, np.full(len(columns), -1)),
            fill=np.append(design.fill, [line.centre for line in self._logarithms]),
            derived=tuple(Derived(f"log({names[j]})", ("call", "log", "log", ("name", j))) for j in columns),
        )

    def equation(self, conditions: Collection[Paths]) -> Linear:
        """The intercepts, slopes and effects of levels with these conditions, in the user's units."""
        raw = np.zeros(self.equation_size)
        for term in self.terms:
            if term.condition in conditions and self.is_in_equation(term):
                self.add_to_equation(raw, term, term.heights)
        return Linear(raw[:-1], float(raw[-1]))

    @property
    def equation_size(self) -> int:
        return len(self.design) + len(self._logarithms) + 1

    def is_in_equation(self, term: Term) -> bool:
        if isinstance(term.basis, EffectTable):
            return len(term.columns) == 1 and term.columns[0] in self.design.known
        return isinstance(term.basis, Intercept | Line)

    def add_to_equation(self, raw: Floats, term: Term, heights: Floats) -> None:
        """In place: to coefficients that end with the intercept, those that such heights of the term amount to."""
        design = self.design
        match term.basis:
            case Intercept():
                raw[-1] += heights[0]
            case Line(source, centre) as line:
                if source.part == "log":
                    raw[len(design) + self._logarithms.index(line)] += heights[0]
                else:
                    raw[np.flatnonzero(design.column == source.column)] += heights[0]
                raw[-1] -= centre * heights[0]
            case EffectTable((axis,)):
                own = np.flatnonzero(design.column == axis.source.column)
                of_reference = heights[axis.cells_at(design.reference[[axis.source.column]])[0]]
                raw[own] += heights[axis.cells_at(design.level[own])] - of_reference
                raw[-1] += of_reference

    def effects(self, conditions: Collection[Paths] = (EVERYWHERE,)) -> list[Term]:
        """The curves and tables with these conditions, which are printed beside the equations."""
        return summed([term for term in self.terms if term.condition in conditions and not self.is_in_equation(term)])

    def own_effects(self, segment: Segment) -> list[Term]:
        return self.effects([condition for condition in segment.conditions if condition != EVERYWHERE])
