"""clusterwise compare."""

from typing import Literal

import clusterwise
from clusterwise._cli.console import about, progress
from clusterwise._cli.options import Columns, DataPath, Flag, Inputs, Reading, noting
from clusterwise._cli.training import Job


def compare(
    data: DataPath,
    /,
    *,
    target: str,
    methods: Columns = (),
    family: Literal["gaussian", "poisson", "gamma", "tweedie", "binomial", "multinomial"] | None = None,
    power: float = 1.5,
    exposure: str | None = None,
    folds: int = 5,
    repeats: int = 2,
    group: str | None = None,
    time: str | None = None,
    inputs: Inputs = Inputs(),
    json: Flag = False,
    reading: Reading = Reading(),
) -> None:
    """Cross-validate several methods on the same folds.

    Parameters
    ----------
    target
        The column to predict.
    methods
        Some of linear, tree, boosting, auto, equations (auto without its correction), cplr, clusterwise and
        latent. By default all, or the first five with a family.
    family
        The loss that methods are fitted and judged by. By default gaussian, or the log loss for a target of labels.
    power
        The power of the Tweedie family.
    exposure
        A column of exposures, such as years insured. The target is then modelled as a rate.
    folds
        The number of folds.
    repeats
        The number of repetitions of the cross-validation.
    group
        A column whose groups are held out whole.
    time
        A column of dates or numbers. Each fold of the later rows is then predicted from earlier ones.
    json
        Print the results as JSON, with every fold and every pair of methods.
    """
    inputs.check()
    names = [name.strip() for value in methods for name in value.split(",")] or None
    with progress(), about(data):
        table = reading.read(data)
        roles = {"groups": group, "times": time, "exposure": exposure}
        given = {name: value for name, value in {"family": family, "exposure": exposure}.items() if value}
        job = Job(None, table, (target,), inputs, roles, given).classifying_if_labels()
        with noting(table):
            arguments = job.arguments([table.find(target)])
        arguments |= {"family": (family or "gaussian") if job.model is None else "binomial", "power": power}
        arguments["missing"] = inputs.missing_values(table, arguments)
        result = clusterwise.compare(**arguments, methods=names, n_folds=folds, n_repeats=repeats, **inputs.settings)
    print(result.to_json() if json else result.to_text())
