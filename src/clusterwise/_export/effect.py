"""The rules and the effects of one column as steps of a program."""

from clusterwise._core.types import Floats
from clusterwise._effect.effects import Effects, GroupEffects
from clusterwise._export import readable
from clusterwise._export.program import Expression, cases, picked
from clusterwise._export.terms import ExportedTerms


def effect_outputs(effects: Effects, terms: ExportedTerms) -> dict[str, Expression]:
    rule = readable.segment(effects, terms)  # type: ignore[arg-type]  # it reads only the rules
    effect = picked(rule, (effects.shares @ effects.values).tolist())
    shares = [picked(rule, share.tolist()) for share in effects.shares.T]
    if (groups := effects.groups) is not None:
        effect = _of_group(groups, groups.values, effect, terms)
        shares = [_of_group(groups, *pair, terms) for pair in zip(groups.probabilities.T, shares, strict=True)]
    shares = [terms.program.let("share", share) for share in shares]
    memberships = {f"membership_{k}": share for k, share in enumerate(shares)}
    return {"effect": terms.program.let("effect", effect), "cluster": terms.program.best(shares)} | memberships


def _of_group(groups: GroupEffects, values: Floats, if_new: Expression, terms: ExportedTerms) -> Expression:
    is_known = "=", terms.table(groups.column, (groups.n_rows > 0).astype(float), 0.0), 1.0
    return cases([(is_known, terms.table(groups.column, values, 0.0))], if_new)
