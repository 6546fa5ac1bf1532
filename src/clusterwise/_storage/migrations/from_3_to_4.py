"""From format 3 to format 4, in which every estimator has a `weighting` and the default model is a sum of terms.

The migrated terms have no penalties, which belonged to format 3's search. `refine` then starts from a new fit.
"""

import math
from typing import Any

import numpy as np

from clusterwise._parts.conditions import EVERYWHERE
from clusterwise._storage.records import Record, Steps


def _latent_estimator(old: Record) -> Record:
    if "_fit" not in old.values:
        return old
    return old.changed(_fit=old["_fit"].changed(weighting=old["_reader"]["weighting"]))


def _effect_model(old: Record) -> Record:
    """Format 3 had one arm, and nothing for decisions. Its groups always had effects of their own."""
    levels, groups = old["levels"], old["effects"]["groups"]
    if levels is not None:
        levels = levels.changed(column=groups["column"], n_rows=groups["n_rows"], usual=levels["usual"][:, None])
    return old.changed(usual=np.array([old["usual"]]), levels=levels, diagnostics=None, gains=None, support=None)


def _effects(old: Record) -> Record:
    estimates = ((*old["segments"], old["overall"]),)
    return old.changed("segments", "overall", estimates=estimates, on_treated=(), trends=())


def _intervals(old: Record) -> Record:
    """They were symmetric, and stored the errors' sizes by coverage."""
    halves = old["levels"] * old["n_errors"] / (old["n_errors"] + 1) / 2
    levels = np.append(0.5 - halves[::-1], 0.5 + halves)
    return old.changed(levels=levels, sizes=np.append(-old["sizes"][::-1], old["sizes"]))


def _term(basis: Record, heights: Any, condition: Any = EVERYWHERE) -> Record:
    coef = np.array(heights, dtype=float).ravel()
    return Record.of("term", basis=basis, coef=coef, condition=condition, shapes=None, penalty=None)


def _source(old: Record) -> Record:
    return old.changed(without=Record.of("wild_values", codes=(), low=-math.inf, high=math.inf), floor=0.0)


def _equation_terms(segment: Record, design: Record, condition: Any) -> list[Record]:
    """An intercept, and then terms that add nothing to an average row."""
    coef = segment["equation"]["coef"]
    fill = design["fill"]
    terms = [_term(Record.of("intercept"), segment["equation"]["intercept"] + coef @ fill, condition)]
    for j in np.unique(design["column"][coef != 0]).tolist():
        own = design["column"] == j
        source = _source(Record.of("source", column=j, part="value"))
        if j in design["known"]:
            levels = design["known"][j]
            effects = np.zeros(len(levels))
            effects[np.searchsorted(levels, design["level"][own])] = coef[own]
            axis = Record.of("axis", source=source, points=levels.astype(float), is_exact=True)
            terms.append(_term(Record.of("table", axes=(axis,)), [*effects - coef[own] @ fill[own], 0], condition))
        else:
            terms.append(_term(Record.of("line", source=source, centre=float(fill[own][0])), coef[own], condition))
    return terms


def _default_model(old: Record) -> Record:
    readable = old["readable"]
    pieces = [*readable["segments"], *readable["interactions"]]
    terms = [_term(Record.of("intercept"), 0.0), *readable["effects"]]
    for piece in pieces:
        terms += _equation_terms(piece, readable["design"], piece["paths"])
    segments = tuple(
        Record.of(
            "segment",
            rule=each["paths"],
            conditions=(EVERYWHERE, each["paths"]),
            name=each["name"],
            errors=each["errors"],
        )
        for each in readable["segments"]
    )
    summed = Record.of(
        "readable",
        design=readable["design"],
        terms=tuple(terms),
        segments=segments,
        loss=old["estimate"]["loss"],
        bounds=readable["bounds"],
        cuts=(),
        censoring=old["estimate"]["piles"],
        unit_weight=old["estimate"]["unit_weight"],
        monotone=old["estimate"]["monotone"],
        forms={},
    )
    portrait = old.values.get("portrait")
    if portrait is not None:
        portrait = portrait.changed(background=_background(portrait["background"], readable, pieces), binary=())
    return old.changed("estimate", readable=summed, portrait=portrait, caps=old.values.get("caps"))


def _background(old: Record, readable: Record, pieces: list[Record]) -> Record:
    """The moments come in the order in which the terms first have each condition."""
    shared = np.zeros((1, 1 + len(readable["design"]["reference"])))
    shared[0, 0] = 1
    pairs = {}
    for position, (effect, mean) in enumerate(zip(readable["effects"], old["effects"].tolist(), strict=True)):
        basis = effect["basis"]
        if position in old["margins"]:
            pairs[1 + position] = mean, *old["margins"][position]
        else:
            shared[0, 1 + (basis["axes"][0] if basis.tag == "table" else basis)["source"]["column"]] += mean
    conditions = [EVERYWHERE]
    moments: list[tuple[np.ndarray, ...]] = [(shared,)]
    for piece, own in zip(pieces, old["moments"], strict=True):
        if piece["paths"] in conditions:
            at = conditions.index(piece["paths"])
            moments[at] = tuple(np.hstack([a[:, :1], (a + b)[:, 1:]]) for a, b in zip(moments[at], own, strict=True))
        else:
            conditions.append(piece["paths"])
            moments.append(own)
    return Record.of("background", moments=tuple(moments), pairs=pairs)


STEPS: Steps = {
    "estimator": lambda old: old.changed(weighting="auto"),
    **dict.fromkeys(
        ["AutoClusterwiseRegressor", "AutoClusterwiseClassifier"], lambda old: old.changed(weighting="auto", terms=None)
    ),
    "LatentClassRegressor": _latent_estimator,
    "EffectClusterwiseRegressor": lambda old: old.changed(weighting="auto", control=None),
    "effect_model": _effect_model,
    "effects": _effects,
    "effect_driver": lambda old: old.changed(codes=(0.0, 1.0) if old["states"] else ()),
    "group_effects": lambda old: old.changed(offsets=None),
    **dict.fromkeys(["column", "extract"], lambda old: old.changed(refuses_credits=False, digests={}, salt="")),
    "latent_reader": lambda old: old.changed(rare_groups=(), salt="", has_digests=False),
    "validation": lambda old: old.changed(censored={}),
    "reference": lambda old: old.changed(n_groups=None, correlations=np.zeros(0)),
    "intervals": _intervals,
    "measures": lambda old: old.changed(confusions={}),
    "fit": lambda old: old.changed(weighting=None),
    "source": _source,
    "curve": lambda old: _term(old.changed("y", "gap"), old["y"]),
    "table": lambda old: _term(old.changed("effects"), old["effects"]),
    "blended_correction": lambda old: old.changed("centre", shift=old["shift"] + (1 - old["kept"]) * old["centre"]),
    "contrast": lambda old: old.changed(spread=(old["effect"], old["effect"])),
    "profile": lambda old: old.changed(segment_errors=old["by_segment"] * np.nan),
    "default_model": _default_model,
}
