"""The rules as a tree of questions."""

from typing import Any, NamedTuple

import numpy as np

from clusterwise._auto.segments import probes_for
from clusterwise._core.types import Floats, Mask
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition, Path
from clusterwise._summary.rule_text import rule_text


class _Leaf(NamedTuple):
    """`possible` marks the probes that the path lets through."""

    cluster: int
    path: Path
    possible: Mask


def describe_tree(rules: list[tuple[Path, ...]], columns: list[Column]) -> dict[str, Any]:
    """A node is {"cluster": k}, or a "question" with a node for "yes" and one for "no"."""
    probes = probes_for([condition for paths in rules for path in paths for condition in path], columns)
    leaves = []
    for cluster, paths in enumerate(rules):
        for path in paths:
            possible = np.ones(probes.shape, dtype=bool)
            for condition in path:
                possible[:, condition.column] &= condition.holds(probes)
            leaves.append(_Leaf(cluster, path, possible))
    return _node(leaves, probes, columns)


def _node(leaves: list[_Leaf], probes: Floats, columns: list[Column]) -> dict[str, Any]:
    if len({leaf.cluster for leaf in leaves}) == 1:
        return {"cluster": leaves[0].cluster}

    def sides(condition: Condition) -> list[list[_Leaf]]:
        truths = condition.holds(probes)
        return [
            [leaf for leaf in leaves if (leaf.possible[:, condition.column] & side).any()] for side in (truths, ~truths)
        ]

    def cost(condition: Condition) -> tuple[bool, int, int]:
        """A question that cuts through no leaf comes first, then one that parts them evenly."""
        sizes = [len(side) for side in sides(condition)]
        return min(sizes) == 0, sum(sizes), max(sizes)

    asked = (
        each.negated() if each.operator in (">", ">=", "not in") else each for leaf in leaves for each in leaf.path
    )
    question = min(dict.fromkeys(asked), key=cost)
    node: dict[str, Any] = {"question": rule_text([(question,)], columns, is_exact=True)}
    for answer, condition, side in zip(("yes", "no"), (question, question.negated()), sides(question), strict=True):
        allowed = np.ones(probes.shape, dtype=bool)
        allowed[:, condition.column] = condition.holds(probes)
        node[answer] = _node([leaf._replace(possible=leaf.possible & allowed) for leaf in side], probes, columns)
    return node
