"""The kernel of the kernel ridge smoother, and how its lengths are learned.

    k(x, z) = rough * exp(-sum_j a_j |x_j - z_j|) + smooth * (1 + r) exp(-r) + constant,  r = |b * (x - z)|

The first part suits tables, whose columns act in steps; the second suits smooth surfaces.
"""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.compiled import exp_nonpositive_single, invert, kernel
from clusterwise._core.types import Floats, Singles

_CONSTANT = 0.3
_LEAST_NOISE = 2e-4  # of the signal, which keeps single precision safe
_PATCH = 160
_POOL = 30_000


@dataclass(frozen=True)
class Covariance:
    """`logs` holds the logarithms of a (f,), b (f,), rough, smooth and the noise variance."""

    logs: Floats

    @classmethod
    def start(cls, n_features: int) -> "Covariance":
        lengths = np.repeat([1 / (3 * n_features), (2 * n_features) ** -0.5], n_features)
        return cls(np.log(np.append(lengths, [0.5, 0.5, 0.1])))

    @property
    def parameters(self) -> Singles:
        values = np.exp(self.logs)
        values[-1] += _LEAST_NOISE * (values[-3] + values[-2])
        return values.astype(np.float32)

    @property
    def metric(self) -> Singles:
        """Weights for a Euclidean distance that finds the rows which the kernel links."""
        values = self.parameters
        a, b = values[:-3].reshape(2, -1)
        return np.sqrt(values[-3] * a**2 + np.float32(0.3) * values[-2] * b**2)

    def between(self, A: Singles, B: Singles) -> Singles:
        if not A.shape[1] == B.shape[1] == (len(self.logs) - 3) / 2:
            raise ValueError("The kernel and the points differ in their features.")
        return covariance_parts(A, np.ascontiguousarray(B.T), self.parameters, False)[0]


@kernel
def covariance_parts(A: Singles, BT: Singles, parameters: Singles, keep_parts: bool) -> Singles:
    """(1 or 3, len(A), len(B)): the kernel and, on request, its two exponentials."""
    f, m = BT.shape
    parts = np.empty((3 if keep_parts else 1, len(A), m), np.float32)
    first = np.empty(m, np.float32)
    second = np.empty(m, np.float32)
    rough = parameters[-3]
    smooth = parameters[-2]
    for i in range(len(A)):
        for k in range(m):
            first[k] = second[k] = 0
        for j in range(f):
            x = A[i, j]
            others = BT[j]
            a = parameters[j]
            b = parameters[f + j] * parameters[f + j]
            for k in range(m):
                gap = abs(x - others[k])
                first[k] += a * gap
                second[k] += b * gap * gap
        row = parts[0, i]
        for k in range(m):
            r = np.sqrt(second[k])
            first[k] = exp_nonpositive_single(-first[k])
            second[k] = exp_nonpositive_single(-r)
            row[k] = rough * first[k] + smooth * (np.float32(1) + r) * second[k] + np.float32(_CONSTANT)
        if keep_parts:
            for k in range(m):
                parts[1, i, k] = first[k]
                parts[2, i, k] = second[k]
    return parts


@kernel
def left_out_gradient(P: Singles, y: Singles, weight: Singles, parameters: Singles) -> Floats:
    """The gradient of the weighted leave-one-out squared error of a patch, by the log of each parameter."""
    m, f = P.shape
    PT = P.T.copy()
    parts = covariance_parts(P, PT, parameters, True)
    inverse = parts[0].copy()
    for i in range(m):
        inverse[i, i] += parameters[-1] / weight[i]
    invert(inverse)
    alpha = np.dot(inverse, y)
    pulls = np.empty(m, np.float32)
    scaled = np.empty((m, m), np.float32)
    for i in range(m):
        residual = alpha[i] / inverse[i, i]
        pulls[i] = weight[i] * residual / inverse[i, i]
        for k in range(m):
            scaled[i, k] = np.float32(2) * pulls[i] * residual * inverse[i, k]
    # The derivative of the error by each entry of the kernel matrix.
    slope = np.dot(inverse, scaled)
    u = np.dot(inverse, pulls)
    gradient = np.zeros(2 * f + 3)
    for i in range(m):
        row = slope[i]
        first = parts[1, i]
        second = parts[2, i]
        of_rough = of_both = np.float32(0)
        for k in range(m):
            row[k] -= u[i] * alpha[k] + alpha[i] * u[k]
            first[k] *= row[k]
            second[k] *= row[k]
            of_rough += first[k]
            of_both += row[k] * (parts[0, i, k] - np.float32(_CONSTANT))
        gradient[-3] += parameters[-3] * of_rough
        gradient[-2] += of_both - parameters[-3] * of_rough
        gradient[-1] += parameters[-1] * row[i] / weight[i]
        for j in range(f):
            x = P[i, j]
            others = PT[j]
            by_a = by_b = np.float32(0)
            for k in range(m):
                gap = abs(x - others[k])
                by_a += first[k] * gap
                by_b += second[k] * gap * gap
            gradient[j] -= parameters[-3] * parameters[j] * by_a
            gradient[f + j] -= parameters[-2] * parameters[f + j] ** 2 * by_b
    return gradient


@kernel
def squared_distances(A: Singles, point: Singles, metric: Singles) -> Singles:
    distances = np.empty(len(A), np.float32)
    for i in range(len(A)):
        total = np.float32(0)
        for j in range(len(point)):
            total += (metric[j] * (A[i, j] - point[j])) ** 2
        distances[i] = total
    return distances


def learn_covariance(
    F: Singles, y: Singles, weight: Singles, start: Covariance, n_steps: int, rate: float, rng: np.random.Generator
) -> Covariance:
    """Adam on the leave-one-out error of random neighbourhoods, whose cost does not grow with the rows."""
    order = rng.permutation(len(y))[:_POOL]
    F = F[order]
    y = y[order]
    weight = weight[order]
    logs = start.logs
    momentum = np.zeros(len(start.logs))
    power = np.zeros(len(start.logs))
    for step in range(n_steps):
        covariance = Covariance(logs)
        # Every third patch is drawn from fewer rows, so that it reaches farther.
        size = min(len(y), _PATCH + len(y) * 3 // 10) if step % 3 == 2 else len(y)
        first = int(rng.integers(len(y) - size + 1))
        distances = squared_distances(F[first : first + size], F[first + rng.integers(size)], covariance.metric)
        patch = first + np.argpartition(distances, min(_PATCH, size) - 1)[:_PATCH]
        gradient = np.nan_to_num(left_out_gradient(F[patch], y[patch], weight[patch], covariance.parameters))
        momentum += 0.3 * (gradient - momentum)
        power += 0.1 * (gradient**2 - power)
        typical = np.sqrt(power / (1 - 0.9 ** (step + 1))) + 0.1 * np.sqrt(power.mean()) + 1e-12
        move = rate * min(1, 2 * (1 - step / n_steps)) * momentum / (1 - 0.7 ** (step + 1)) / typical
        logs = np.clip(logs - move, -12, 6)
    return Covariance(logs)
