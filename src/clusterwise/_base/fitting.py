"""One fit of a predictor, from top to bottom."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from clusterwise._base.cleaning import CleaningRules
from clusterwise._base.cleaning_notes import cleaning_notes
from clusterwise._base.dependence import with_copies_grouped
from clusterwise._base.intervals import AnyIntervals, intervals_by_target
from clusterwise._base.method import Method
from clusterwise._base.novelty import NewEntities, NovelFolds, Novelty, novel_folds, with_novel_errors
from clusterwise._base.rare_levels import with_hidden_names, without_unused_words
from clusterwise._base.reference import Reference
from clusterwise._base.validation import Validator, validation_splits, with_folds
from clusterwise._core.notes import Note
from clusterwise._core.parallel import in_blocks, parallel_map, single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.exposure import as_rates
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._parts.model import Model
from clusterwise._summary.describe import absent_notes, describe_regression, with_held_out_errors
from clusterwise._summary.plot_data import PlotData, held_out_scatter, plot_data_of
from clusterwise._summary.results import Results

log = logging.getLogger("clusterwise")


@dataclass(frozen=True)
class Fit:
    """All that an estimator keeps of its table. `labels` are the training rows' clusters, in the user's order."""

    schema: Schema
    cleaning: Cleaning
    model: Any
    labels: Integers | None
    results: Results
    plot_data: PlotData
    intervals: tuple[AnyIntervals, ...] = ()
    novelties: tuple[Novelty, ...] = ()
    reference: Reference | None = None
    weighting: str | None = None

    def for_storage(self) -> "Fit":
        """Without the rows and cells that only a fresh fit may show."""
        return replace(
            self,
            results=replace(self.results, notes=tuple(note.for_storage() for note in self.results.notes)),
            plot_data=self.plot_data.without_rows(),
        )


@dataclass(frozen=True)
class TrainingTable:
    """What `fit` was given, with the `rows` in the user's order, and any `notes` on reading it.

    `poolable` columns may lose their rare levels. `complete` is what the method does to inputs once they are clean,
    such as interpolating a curve. With `has_paired_columns`, they are the two ends of intervals. A method
    that could memorise rows `groups_copies` of a record, so that they are held out together.
    """

    schema: Schema
    rows: Rows
    targets: list[str]
    notes: tuple[Note, ...] = ()
    poolable: tuple[int, ...] = ()
    with_far_terms: tuple[int, ...] = ()
    complete: Callable[[Floats], Floats] = np.asarray
    has_paired_columns: bool = False
    groups_copies: bool = False


@dataclass(frozen=True)
class FitOptions:
    """The arguments that every predictor has. The `weighting` is the one that was taken.

    `arguments` are all of the estimator's own.
    """

    keep_wild: bool
    weighting: str | None
    validate: bool
    cv: Any
    rng: np.random.Generator
    n_jobs: int | None
    arguments: Mapping[str, Any]


@single_threaded_libraries()
def fit_table(table: TrainingTable, method_for: Callable[[Schema, Rows], Method], options: FitOptions) -> Fit:
    """Clean and fit all the rows and, beside them, each fold's; score the uncleaned held-out rows; and describe."""
    split_rng, rng, novel_rng = options.rng.spawn(3)
    table = replace(table, rows=table.rows.counted(options.weighting))
    rules = CleaningRules(guesses=not options.keep_wild, poolable=table.poolable, with_far_terms=table.with_far_terms)
    cleaning = rules.fit(table.rows)
    given = as_rates(cleaning(with_folds(table.rows, options.cv)))
    given = replace(given, X=table.complete(given.X))
    schema = with_hidden_names(cleaned_schema(table.schema, given), table.rows, cleaning.rare_levels, options.arguments)
    rows, place = given.canonical()
    if table.groups_copies and (grouped := with_copies_grouped(rows)) is not rows:
        given = replace(given, group=np.asarray(grouped.group)[place])
        rows = grouped
    method = method_for(schema, rows)
    n_jobs = options.n_jobs if len(rows) >= method.least_rows_for_threads else 1

    as_they_came = rows if given.X is table.rows.X else replace(given, X=table.rows.X).canonical()[0]
    validator = Validator(method, rules, table.complete)
    sample = as_they_came.sample(method.most_rows, split_rng)
    folds = validation_splits(sample, method, split_rng) if options.validate else []
    model_rng, *fold_rngs = rng.spawn(1 + len(folds))
    log.info("Fitting all rows")
    jobs: list[Callable[[], Any]] = [partial(method.fit, rows, model_rng), *validator.jobs(sample, folds, fold_rngs)]
    draft, *by_fold = parallel_map(call, jobs, n_jobs)

    novel: list[NovelFolds] = []
    if folds:
        clean = replace(sample, X=table.complete(cleaning.of_inputs(sample.X)))
        positions = np.concatenate([fold.test for fold in folds])
        predictions = np.concatenate([each.predictions.whole for each in by_fold]).reshape(len(positions), -1)
        novel = novel_folds(clean, positions, predictions[:, 0], rows.X, schema.used, novel_rng)
    further = [fold for each in novel for fold in each.folds]
    finish = partial(method.finish, draft, [each.predictions for each in by_fold], rng)
    jobs = [*validator.jobs(sample, further, novel_rng.spawn(len(further))), finish]
    *by_further, model = parallel_map(call, jobs, n_jobs)
    remaining = iter(by_further)

    held = None
    novelties: tuple[Novelty, ...] = ()
    if folds:
        held = validator.held_out(model, sample, folds, by_fold)
        others = [(each, validator.held_out(model, sample, each.folds, remaining)) for each in novel]
        held = replace(held, errors=with_novel_errors(method.rescore(held), others))
        novelties = tuple(each.learn(own) for each, own in others)
    used = {*model.used_columns, *(j for each in novelties if isinstance(each, NewEntities) for j in each.columns)}
    schema, given = without_unused_words(schema, given, used)
    intervals: tuple[AnyIntervals, ...] = ()
    if held is not None and method.conformal:
        scored = without_unused_words(schema, held.rows, used)[1]
        intervals = intervals_by_target(scored, held.predictions, method.loss, model.interval_root, split_rng)

    log.info("Describing the model")
    model, findings = method.describe(model, rows, held, split_rng)
    labels = _training_labels(model, given, place)
    results = describe_regression(model, schema, given, labels, table.targets, held.errors if held else None)
    notes = [*cleaning_notes(cleaning, table.rows, schema.used, table.targets), *findings, *results.notes]
    notes += [*absent_notes(table.rows), *weighting_notes(options.weighting, rows.counts.sum()), *table.notes]
    unseen = None
    if held is not None and (shown := held.rows.weight_for(0) > 0).any():
        held_labels = _likeliest_clusters(model, held.rows)[shown]
        outcomes = method.loss.first_outcome(held.rows.y[shown], held.predictions[shown])
        results = with_held_out_errors(results, held.rows[shown], *outcomes, held_labels)
        unseen = held_out_scatter(table.targets[0], *outcomes, held_labels)
    elif options.validate:
        notes.append(Note("There are too few rows, groups or times to measure the error on held-out ones."))
    plot_data = plot_data_of(given, labels, schema.used, model.design, results, unseen, table.has_paired_columns)
    results = replace(results, notes=tuple(notes))
    reference = Reference.of(replace(given, group=table.rows.group))
    return Fit(schema, cleaning, model, labels, results, plot_data, intervals, novelties, reference, options.weighting)


def weighting_notes(weighting: str | None, n_observations: float) -> list[Note]:
    if weighting is None:
        return []
    taken, remedy = {
        "frequency": ("counts", "If they are not counts of equal rows, set weighting to 'sampling'."),
        "sampling": ("sampling weights", "If they are counts of equal rows, set weighting to 'frequency'."),
    }[weighting]
    text = f"The weights are taken as {taken}, of {n_observations:,.0f} observations in all. {remedy}"
    return [Note(text, "assurance")]


def cleaned_schema(schema: Schema, rows: Rows) -> Schema:
    """With the ranges and the numbers of missing values after the cleaning."""
    X = rows.X if rows.weight.all() else rows.X[rows.weight > 0]
    columns = np.ascontiguousarray(X.T)  # reducing down the rows of a narrow table is several times slower
    ends = np.nan_to_num([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])
    return schema.with_ranges(ends, np.isnan(columns).sum(axis=1))


def _likeliest_clusters(model: Model, rows: Rows) -> Integers:
    return in_blocks(lambda X: model.membership(X).argmax(axis=1), rows.X, model.row_width)


def _training_labels(model: Model, given: Rows, place: Integers) -> Integers:
    """A row that took no part in the fit goes by its inputs alone."""
    found = model.training_labels()
    labels = np.zeros(len(given), np.int64) if found is None else found[place]
    by_inputs = (place < 0) | (found is None)
    if by_inputs.any():
        labels[by_inputs] = _likeliest_clusters(model, given[by_inputs])
    return labels
