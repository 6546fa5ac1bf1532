"""clusterwise fit."""

from functools import partial
from typing import Literal

from clusterwise import InputError
from clusterwise._cli import methods
from clusterwise._cli.console import about, progress
from clusterwise._cli.large import Scale
from clusterwise._cli.options import Clusters, Columns, DataPath, Inputs, ModelPath, Reading, Showing, counts
from clusterwise._cli.training import Job


def fit(
    data: DataPath,
    /,
    *,
    target: Columns = (),
    method: Literal["auto", "effect", "cplr", "clusterwise", "latent", "functional", "interval", "multiblock"] = "auto",
    group: str | None = None,
    time: str | None = None,
    clusters: Clusters = "auto",
    out: ModelPath = None,
    inputs: Inputs = Inputs(),
    showing: Showing = Showing(),
    auto: methods.AutoOptions = methods.AutoOptions(),
    effect: methods.EffectOptions = methods.EffectOptions(),
    rules: methods.RuleOptions = methods.RuleOptions(),
    family: methods.FamilyOptions = methods.FamilyOptions(),
    folds: methods.FoldOptions = methods.FoldOptions(),
    cplr: methods.PreclusteredOptions = methods.PreclusteredOptions(),
    partition: methods.PartitionOptions = methods.PartitionOptions(),
    allocation: methods.AllocationOptions = methods.AllocationOptions(),
    latent: methods.LatentOptions = methods.LatentOptions(),
    curves: methods.CurveOptions = methods.CurveOptions(),
    intervals: methods.IntervalOptions = methods.IntervalOptions(),
    blocks: methods.BlockOptions = methods.BlockOptions(),
    scale: Scale = Scale(),
    reading: Reading = Reading(),
) -> None:
    """Find the groups in a table and one model for each.

    A first fit needs only --target, and perhaps --out and --report. Add --method NAME before --help to see the
    options of another method.

    Parameters
    ----------
    target
        The column to predict. Some methods take several.
    method
        auto finds segments and predicts best, effect is for a treatment, cplr clusters the inputs, clusterwise is the
        least squares partition, and latent is a mixture. functional is for curves, interval for ranges, and multiblock
        for blocks of columns.
    group
        A column of subjects or sites. Errors are measured on whole held-out groups, and all methods but auto and cplr
        keep a group in one cluster.
    time
        A column of dates or numbers. Errors are then measured on the latest rows.
    """
    inputs.check()
    showing.check(data, out)
    given = methods.chosen_options(
        method, [auto, effect, rules, family, folds, cplr, partition, allocation, latent, curves, intervals, blocks]
    )
    if bool(target) == bool(latent.formula and not latent.formula.lstrip().startswith("~") and "~" in latent.formula):
        raise InputError("Name the column to predict once: with --target, or on the left of --formula.")
    model = methods.build_estimator(method, counts("--clusters", clusters), given)
    model.set_params(**inputs.settings)
    with progress(), about(data):
        job_of = partial(
            Job,
            model,
            target=target,
            options=inputs,
            roles={"groups": group, "times": time},
            given=given,
            quiet=not showing.json,  # the printed summary counts the rows that lack a target
        )
        model = scale.fit(model, data, reading, method, job_of, group is not None, inputs.seed)
    model.metadata_ |= {"group": model.summary().get("group_column") or group, "trials": latent.trials}
    showing.show(model, out)
