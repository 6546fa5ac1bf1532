"""From format 3, in which only the latent classes had a `weighting`, to format 4."""

import numpy as np

from clusterwise._storage.records import Record, Steps, released_names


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


STEPS: Steps = {
    **{tag: lambda old: old.changed(weighting="auto") for tag in released_names(3) if tag[0].isupper()},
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
}
