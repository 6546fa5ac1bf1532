"""Networks and trees as loops over arrays. Written out term by term, they exhaust Spark's code generator."""

import json
from typing import Any

_DOT = "AGGREGATE(ZIP_WITH({0}, cw_units, (cw_a, cw_b) -> cw_a * cw_b), 0e0, (cw_a, cw_b) -> cw_a + cw_b)"
_ACTIVATION = "cw_sum -> 5e-1 * cw_sum * (1e0 + cw_sum / SQRT(1e0 + cw_sum * cw_sum))"


def _array(values: list[Any], depth: int) -> str:
    """One literal, which the planner need not walk through."""
    kind = f"{'ARRAY<' * depth}DOUBLE{'>' * depth}"
    return f"FROM_JSON('{json.dumps(values, separators=(',', ':'))}', '{kind}')"


def network(layers: list[Any], features: list[str]) -> str:
    """Each layer's units end with a 1, for the constants of the next."""
    sums = f"TRANSFORM(cw_layer, cw_weights -> {_DOT.format('cw_weights')})"
    return (
        f"AGGREGATE({_array(layers[:-1], 3)},\n      ARRAY({', '.join(features)}, 1e0),\n      "
        f"(cw_units, cw_layer) -> CONCAT(TRANSFORM({sums}, {_ACTIVATION}), ARRAY(1e0)),\n      "
        f"cw_units -> {_DOT.format(_array(layers[-1][0], 1))})"
    )


def trees(roots: list[Any], features: list[str]) -> str:
    """Every row takes as many steps down a tree as the deepest has levels."""
    tables: list[list[list[float]]] = [[] for _ in roots]
    depth = max(_listed(root, table) for root, table in zip(roots, tables, strict=True))
    is_up_to = "cw_features[INT(cw_node[1])] <= cw_node[0]"
    step = f"IF(SIZE(cw_node) = 1, cw_node, cw_tree[INT(cw_node[IF({is_up_to}, 2, 3)])])"
    leaf = f"AGGREGATE(SEQUENCE(1, {max(depth, 1)}), cw_tree[0], (cw_node, cw_level) -> {step})[0]"
    forest = f"AGGREGATE({_array(tables, 3)},\n      0e0, (cw_total, cw_tree) -> cw_total + {leaf})"
    # Bound to a name, or the planner would compute the features again at every node.
    return f"TRANSFORM(ARRAY(ARRAY({', '.join(features)})), cw_features -> {forest})[0]"


def _listed(node: Any, table: list[list[float]]) -> int:
    """Adds [value] for a leaf and [threshold, feature, up to, above] for a split. Returns the depth."""
    if not isinstance(node, list):
        table.append([node])
        return 0
    feature, threshold, *children = node
    table.append(entry := [threshold, feature])
    depths = []
    for child in children:
        entry.append(len(table))
        depths.append(_listed(child, table))
    return 1 + max(depths)
