"""`evaluate`: it accumulates sufficient statistics piece by piece, and then tests them."""

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import count
from typing import Any

import numpy as np

from clusterwise._base.estimator import check_own
from clusterwise._base.predictor import TablePredictor
from clusterwise._base.scoring import FURTHER_ARGUMENTS, Scorer
from clusterwise._core import words
from clusterwise._data.chunks import Arguments, Stream, delayed_parts, encoded_pieces, in_runs
from clusterwise._evaluation import errors
from clusterwise._evaluation.result import Evaluation
from clusterwise._evaluation.shifts import cell_shares, shifts_of
from clusterwise._evaluation.tally import RANKED_ROWS, Distribution, Tally, distributions_of, tally_of
from clusterwise._summary.words import noun, percent
from clusterwise.exceptions import InputError


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    against: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    cost: Any = 0,
    maximize: bool = True,
    **data: Any,
) -> Evaluation:
    """Measure a fitted model's error on new rows, and test it and the inputs for drift since the fit.

    Parameters
    ----------
    model : fitted predictor
    X : array, data frame, Dask collection or Stream
        Rows that took no part in the fit. The pieces of a `Stream` hold all the arguments about rows.
    y : array of shape (n,) or (n, q), optional
        Their targets, which may be missing if not known yet. Without them, only the inputs are judged.
    against : fitted predictor, optional
        Another model of the same target, to be compared on the same rows.
    sample_weight : array of shape (n,), optional
    groups : array of shape (n,) or str, optional
        Rows with correlated errors, such as a store's. Intervals and alarms allow for that, and a model that
        remembers its groups uses them.
    cost : float or dict, default=0
    maximize : bool, default=True
        For the effects of a treatment, as in `recommend`. The result has each `policy`'s gain on these rows.
    **data
        The `exposure`, `offset`, `trials` or `choice_sets` that the model was fitted with.

    Returns
    -------
    Evaluation
        A dictionary of plain data that prints as text. Its `alarms` are empty where nothing is amiss.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import PartialLinearRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = PartialLinearRegressor().fit(X[:200], X[:200].sum(axis=1))
    >>> evaluate(model, X[200:])["shifted"], evaluate(model, X[200:] + [0, 2])["shifted"]
    ([], ['x1'])
    """
    scorer = _scorer_of(model)
    if (cost != 0 or not maximize) and not hasattr(model, "arms_"):
        raise InputError("cost and maximize are for the effects of a treatment with arms; leave them out.")
    rival = None if against is None else _scorer_of(against)
    if rival is not None:
        _check_rival(scorer, rival)
    given = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups, **data}
    given = {name: value for name, value in given.items() if value is not None}
    distributions = distributions_of(scorer.fit, scorer.has_exposure)
    is_whole = scorer.has_choice_sets or (rival is not None and rival.has_choice_sets)
    tally = _of_all_rows(partial(_checked_tally, scorer, rival, distributions), given, is_whole)
    if tally is None or not tally.counts["rows"]:
        raise InputError("There is no row to evaluate; give at least one, with a weight above 0.")
    result = _judged(scorer, rival, distributions, tally)
    found = scorer.effect_findings(tally.outcomes.arrays, cost, maximize) if result["n_with_target"] else {}
    return Evaluation(result | found | {key: found.get(key, []) + result[key] for key in ("alarms", "notes")})


def _scorer_of(estimator: Any) -> Scorer:
    check_own(estimator)
    if not isinstance(estimator, TablePredictor):
        raise InputError(f"A {type(estimator).__name__} predicts no target, so there is nothing to evaluate.")
    return estimator._scorer()


def _check_rival(model: Scorer, rival: Scorer) -> None:
    if model.has_exposure != rival.has_exposure:
        raise InputError("One model predicts a rate over an exposure and the other does not; compare two of a kind.")
    if not np.array_equal(getattr(model.estimator, "classes_", ()), getattr(rival.estimator, "classes_", ())):
        raise InputError("The two models are not classifiers of the same labels; compare two of a kind.")


def _checked_tally(
    model: Scorer, rival: Scorer | None, distributions: list[Distribution], piece: Arguments, number: int
) -> Tally:
    known = model.arguments | (rival or model).arguments
    for name in piece.keys() - known:
        hint = "this model takes none" if name in FURTHER_ARGUMENTS else "check its spelling"
        raise InputError(f"evaluate was given {name}; {hint}.")
    return tally_of(model, rival, distributions, piece, number)


def _of_all_rows(tally: Callable[[Arguments, int], Tally], given: Arguments, is_whole: bool) -> Tally | None:
    """Add up the tallies of all the pieces. A table that `is_whole` is one piece."""
    X = given["X"]
    if isinstance(X, Stream) and len(given) > 1:
        raise InputError(f"A Stream yields all the arguments, so put {list(given)[1]} in its pieces.")
    if parts := delayed_parts(given):
        import dask

        if is_whole:
            raise InputError("A piece could cut a choice set; give the table in memory.")
        tallies = [dask.delayed(partial(_of_part, tally))(part, number) for number, part in enumerate(parts)]
        while len(tallies) > 1:
            tallies = [dask.delayed(_added)(tallies[at : at + 2]) for at in range(0, len(tallies), 2)]
        found: Tally | None = tallies[0].compute()
        return found
    if isinstance(X, Stream):
        return _of_part(tally, X.pieces(), 0)
    return _of_part(tally, [given] if is_whole else in_runs(given), 0)


def _of_part(tally: Callable[[Arguments, int], Tally], pieces: Iterable[Arguments], number: int) -> Tally | None:
    seeds = count(number << 20)  # so that no two pieces sample their rows with the same seed
    return _added(encoded_pieces(lambda piece: tally(piece, next(seeds)), pieces))


def _added(tallies: Iterable[Tally | None]) -> Tally | None:
    found = (each for each in tallies if each is not None)
    first = next(found, None)
    return None if first is None else reduce(operator.add, found, first)


def _judged(model: Scorer, rival: Scorer | None, distributions: list[Distribution], tally: Tally) -> Evaluation:
    summary = model.estimator.summary()
    n_targets = int(tally.counts.get("targets", 0))
    validation = errors.validation_for(model, tally)
    result: dict[str, Any] = {
        "method": summary["method"],
        "subject": summary.get("subject", summary["target"]),
        "targets": summary["targets"],
        "noun": noun(summary),
        "n_rows": tally.counts["rows"],
        "n_with_target": n_targets,
        "mean_prediction": tally.means["prediction"].value,
        "measure": model.loss.measure,
        "fit": None if validation is None else errors.fit_figures(model, validation),
    }
    alarms = []
    if n_targets:
        result |= errors.error_figures(model, tally)
        alarms = errors.error_alarms(model, tally, validation, result["noun"])
    result["clusters"] = [_cluster(model, tally, k, each) for k, each in enumerate(summary["clusters"])]
    shifts = shifts_of(model, distributions, tally)
    result |= {"shifted": [shift["column"] for shift in shifts], "shifts": shifts}
    if shifts:
        verb = "has" if len(shifts) == 1 else "have"
        alarms.append({"kind": "shift", "text": f"{words.listing(result['shifted'])} {verb} shifted since training."})
    if rival is not None:
        result["against"] = errors.comparison(model, tally)
    notes = _notes(model, distributions, tally)
    if rival is not None and rival.fit.results.targets != model.fit.results.targets:
        other, own = (words.listing(each.fit.results.targets) for each in (rival, model))
        notes.append(f"The other model was fitted to {other}, and is judged here as a model of {own}.")
    return Evaluation(result | {"alarms": alarms, "notes": notes})


def _cluster(model: Scorer, tally: Tally, k: int, described: dict[str, Any]) -> dict[str, Any]:
    """Training shares are given only for exact rules. Otherwise training rows were assigned with their targets."""
    facts = model.fit.results.clusters[k]
    has_rules = model.fit.model.rules is not None
    figures = {
        "cluster": k,
        "rule": described["rule"]["text"] if has_rules and model.n_clusters > 1 else None,
        "n_rows": tally.counts["rows", k],
        "share": tally.counts["rows", k] / tally.counts["rows"],
        "fit_share": facts.n_rows / model.fit.results.n_rows if has_rules else None,
    }
    return figures | errors.cluster_errors(tally, k) if tally.counts.get("targets") else figures


def _notes(model: Scorer, distributions: list[Distribution], tally: Tally) -> list[str]:
    notes = []
    n_rows, n_targets = tally.counts["rows"], tally.counts.get("targets")
    if n_targets is not None and n_targets < n_rows:
        notes.append(f"The errors leave out {words.count(int(n_rows - n_targets), 'row')} without a target.")
    if n_targets and model.fit.results.validation is None:
        notes.append("The fit measured no error on held-out rows, so there is none to compare with.")
    if n_targets and not errors.is_testable(tally.means["loss"], tally.counts["observations"]):
        notes.append(f"With fewer than {errors.LEAST_OBSERVATIONS} rows, or one group, the errors raise no alarm.")
    if model.fit.reference and model.fit.reference.n_groups and tally.means.by_group is None:
        notes.append("The model was fitted with groups. Give those of these rows too, or an alarm may be false.")
    if n_targets and model.loss.is_multinomial:
        notes.append("Actual and predicted are how often the likeliest label is right, and its mean probability.")
    elif n_targets and len(model.fit.results.targets) > 1:
        first = model.fit.results.targets[0]
        notes.append(f"The error is the mean over the targets. Actual and predicted means are those of {first!r}.")
    if n_targets and model.has_censoring:
        notes.append("The errors are against the values as recorded, so they overstate those of censored rows.")
    if n_targets and n_targets > RANKED_ROWS:
        notes.append(f"The deciles, and any AUC, are of a sample of {RANKED_ROWS:,} rows.")
    by_column = list(zip(distributions, cell_shares(distributions, tally), strict=True))
    is_alike = all(np.allclose(old.shares, shares) for old, shares in by_column)
    if n_targets and n_rows == model.fit.results.n_rows and model.fit.reference is not None and is_alike:
        notes.append("The inputs look exactly like those of training. On the training rows, errors are too small.")
    for old, shares in by_column:
        if old.column.kind == "date" and (beyond := float(shares[0] + shares[-2])):
            notes.append(
                f"In {percent(round(beyond, 9))} of the rows, {old.column.name!r} lies outside the dates of training. "
                "That does not count as a shift."
            )
    if model.fit.reference is None:
        notes.append(
            "This model is from an older file, which holds at most the inputs' ranges, means and shares of levels. "
            "Any other shift goes unseen until it is fitted again."
        )
    return notes
