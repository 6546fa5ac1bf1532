"""Small pools of neighbouring rows, whose means stand in for them so that a model holds no row."""

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._data.schema import LEAST_POOL


def pools(points: Floats, members: Integers) -> list[Integers]:
    """Halve the members along their widest axis, as long as the halves are large enough."""
    if len(members) < 2 * LEAST_POOL:
        return [members]
    along = points[members, points[members].var(axis=0).argmax()]
    halves = np.array_split(members[np.argsort(along, kind="stable")], 2)
    return [pool for half in halves for pool in pools(points, half)]
