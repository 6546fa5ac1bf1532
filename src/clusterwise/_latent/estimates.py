"""A latent class regression's estimates as a table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from clusterwise._core.types import Floats
from clusterwise._latent.structure import Structure


def estimates_table(
    structure: Structure, parameters: Floats, errors: dict[str, Any], terms: list[str], equations: list[str]
) -> list[dict[str, Any]]:
    """A shared coefficient appears once, with no cluster. The concomitant model is the equation "membership"."""
    coef = structure.raw_coefficients(parameters)
    gate = structure.raw_gate(parameters)
    likelihood = structure.likelihood
    coef_errors = np.broadcast_to(np.array(errors.get("coefficients"), dtype=object), coef.shape)
    gate_errors = np.broadcast_to(np.array(errors.get("concomitant"), dtype=object), gate.shape)
    own, shared = np.split(structure.slopes, [len(structure.slopes) - likelihood.n_shared])
    terms = [*terms, "(intercept)"]
    table = []

    def add(cluster: int | None, equation: str, chosen: Any, values: Floats, spreads: np.ndarray) -> None:
        for j in chosen:
            place = {"cluster": cluster, "equation": equation, "term": terms[j]}
            table.append({**place, "estimate": float(values[j]), "std_error": spreads[j]})

    for k, m in np.ndindex(coef.shape[:2]):
        add(k, equations[m], [-1] * likelihood.has_intercept + own.tolist(), coef[k, m], coef_errors[k, m])
    for m, equation in enumerate(equations):
        add(None, equation, shared, coef[0, m], coef_errors[0, m])
    for k in range(1, len(gate)) if len(structure.gate) else ():
        add(k, "membership", [-1, *structure.gate], gate[k], gate_errors[k])
    return table


def with_intervals(estimates: list[dict[str, Any]], level: float) -> pd.DataFrame:
    table = pd.DataFrame(estimates).astype({"cluster": "Int64", "std_error": float})
    z = table["estimate"] / table["std_error"]
    half = norm.isf((1 - level) / 2) * table["std_error"]
    return table.assign(
        z=z, p_value=2 * norm.sf(z.abs()), lower=table["estimate"] - half, upper=table["estimate"] + half
    )
