"""The compiled loops of a mixture of regressions."""

import numpy as np

from clusterwise._core.compiled import invert, kernel, log_positive, weighted_posteriors
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._parts.grams import BLOCK, add_grams, mirrored

# Smaller posteriors are set to 0. They add nothing to a sum, and could give slow subnormal numbers or meet an infinity.
LEAST_POSTERIOR = 1e-30


@kernel
def _residuals(A: Floats, start: int, stop: int, contrasts: Floats) -> Floats:
    """`contrasts @ A[:, start:stop]`. Four terms are added at a time, so the loop does more arithmetic than storing."""
    m = len(A)
    residuals = np.zeros((len(contrasts), stop - start))
    for k in range(len(contrasts)):
        own = residuals[k]
        for j in range(0, m - 3, 4):
            a0, a1, a2, a3 = A[j, start:stop], A[j + 1, start:stop], A[j + 2, start:stop], A[j + 3, start:stop]
            c0, c1, c2, c3 = contrasts[k, j], contrasts[k, j + 1], contrasts[k, j + 2], contrasts[k, j + 3]
            for i in range(len(own)):
                own[i] += c0 * a0[i] + c1 * a1[i] + c2 * a2[i] + c3 * a3[i]
        for j in range(m - m % 4, m):
            column = A[j, start:stop]
            factor = contrasts[k, j]
            for i in range(len(own)):
                own[i] += factor * column[i]
    return residuals


@kernel
def _as_scores(residuals: Floats, biases: Floats) -> Floats:
    """Turn standardised residuals into log joint densities, in place."""
    for k in range(len(biases)):
        own = residuals[k]
        bias = biases[k]
        for i in range(len(own)):
            own[i] = max(bias - 0.5 * own[i] * own[i], -1e100)
    return residuals


@kernel
def gaussian_scores(A: Floats, start: int, stop: int, contrasts: Floats, biases: Floats) -> Floats:
    """(K, stop - start): class k scores a row a with biases_k - (contrasts_k · a)² / 2."""
    return _as_scores(_residuals(A, start, stop, contrasts), biases)


@kernel
def gaussian_pass(A: Floats, weight: Floats, contrasts: Floats, biases: Floats) -> tuple[float, Floats, Floats]:
    """A whole E-step in one pass: the log-likelihood, and each class's weight and cross-products."""
    m, n = A.shape
    K = len(biases)
    log_likelihood = 0.0
    masses = np.zeros(K)
    grams = np.zeros((K, m, m))
    for start in range(0, n, BLOCK):
        scores = gaussian_scores(A, start, min(start + BLOCK, n), contrasts, biases)
        log_likelihood += weighted_posteriors(scores, weight[start : start + BLOCK])
        for k in range(K):
            masses[k] += scores[k].sum()
        add_grams(A, start, scores, grams)
    return log_likelihood, masses, mirrored(grams)


@kernel
def louis_sums(A: Floats, weight: Floats, contrasts: Floats, biases: Floats) -> tuple[Floats, Floats, Floats]:
    """The sums over rows in Louis's identity, in one pass.

    With d the covariance of a row's indicators of classes k and j, and z its standardised residuals, they are of:
    d z_k z_j a a' for each k <= j, followed by each class's cross-products; d z_k a, as (K, K, m); and d, with each
    class's weight as a last column.
    """
    m, n = A.shape
    K = len(biases)
    n_pairs = K * (K + 1) // 2
    grams = np.zeros((n_pairs + K, m, m))
    with_ones = np.zeros((K, K, m))
    covariances = np.zeros((K, K + 1))
    for start in range(0, n, BLOCK):
        stop = min(start + BLOCK, n)
        z = _residuals(A, start, stop, contrasts)
        shares = _as_scores(z.copy(), biases)
        weighted_posteriors(shares, np.ones(stop - start))
        masses = np.empty((n_pairs + K, stop - start))
        covariance = np.empty(stop - start)
        weights = weight[start:stop]
        pair = 0
        for k in range(K):
            mass = masses[n_pairs + k]
            for i in range(len(mass)):
                mass[i] = shares[k, i] * weights[i] if shares[k, i] > LEAST_POSTERIOR else 0.0
            covariances[k, K] += mass.sum()
            for j in range(k, K):
                is_same = 1.0 if j == k else 0.0
                for i in range(len(mass)):
                    covariance[i] = mass[i] * (is_same - shares[j, i]) if shares[j, i] > LEAST_POSTERIOR else 0.0
                    masses[pair, i] = covariance[i] * z[k, i] * z[j, i]
                pair += 1
                covariances[k, j] += covariance.sum()
                covariances[j, k] = covariances[k, j]
                for a in range(m):
                    column = A[a, start:stop]
                    first = second = 0.0
                    for i in range(len(mass)):
                        product = covariance[i] * column[i]
                        first += product * z[k, i]
                        second += product * z[j, i]
                    with_ones[k, j, a] += first
                    with_ones[j, k, a] += second * (1.0 - is_same)
        add_grams(A, start, masses, grams)
    return mirrored(grams), with_ones, covariances


@kernel
def entropy_of(shares: Floats, weight: Floats) -> float:
    """The weighted sum of the entropies of the columns of `shares` (K, n)."""
    entropy = 0.0
    for k in range(len(shares)):
        for i in range(len(weight)):
            entropy -= weight[i] * shares[k, i] * log_positive(shares[k, i] + 1e-300)
    return entropy


@kernel
def posterior_tallies(shares: Floats, weight: Floats, n_bins: int, least: float) -> Floats:
    """Each class's row of the classification table, followed by a histogram of its posteriors above `least`."""
    K, n = shares.shape
    tallies = np.zeros((K, K + n_bins))
    for i in range(n):
        assigned = 0
        for k in range(1, K):
            assigned = k if shares[k, i] > shares[assigned, i] else assigned
        for k in range(K):
            tallies[k, assigned] += weight[i] * shares[k, i]
            tallies[k, K + min(max(int(shares[k, i] * n_bins), 0), n_bins - 1)] += weight[i] * (shares[k, i] > least)
    return tallies


@kernel
def least_squares_step(
    grams: Floats, start: Floats, log_sigma: Floats, is_slope: Mask, jitter: float
) -> tuple[Floats, Floats]:
    """Each class's coefficients and sum of squared errors (K, 1), for one target and without ties or penalties.

    It is a Newton step from `start`, with the same tiny ridge penalty as the general step.
    """
    d = len(is_slope)
    found = start.copy()
    errors = np.empty((len(grams), 1))
    for k in range(len(grams)):
        gram = grams[k]
        coef = found[k]
        precision = np.exp(-2 * log_sigma[k, 0])
        size = jitter * np.trace(gram[:d, :d]) / d + 1e-12 / precision
        inverse = gram[:d, :d].copy()
        gradient = gram[:d, d].copy()
        for a in range(d):
            inverse[a, a] += size * (1e-3 + is_slope[a])
            for b in range(d):
                gradient[a] -= inverse[a, b] * coef[b]
        invert(inverse)
        for a in range(d):
            for b in range(d):
                coef[a] += inverse[a, b] * gradient[b]
        error = gram[d, d]
        for a in range(d):
            fitted = -2 * gram[a, d]
            for b in range(d):
                fitted += gram[a, b] * coef[b]
            error += fitted * coef[a]
        errors[k, 0] = max(error, 0.0)
    return found, errors


@kernel
def add_tied(gradient: Floats, curvature: Floats, places: Integers, total: Floats, joint: Floats) -> None:
    """Add each class's gradient and curvature to those of the free parameters. A negative place is skipped."""
    for k in range(len(places)):
        for a, row in enumerate(places[k]):
            if row >= 0:
                total[row] += gradient[k, a]
                for b, column in enumerate(places[k]):
                    if column >= 0:
                        joint[row, column] += curvature[k, a, b]


@kernel
def lasso(matrix: Floats, moments: Floats, penalties: Floats, start: Floats) -> Floats:
    """Minimise b'Mb / 2 - moments · b + penalties · |b| by coordinate descent."""
    coef = start.copy()
    for _ in range(500):
        largest = 0.0
        for j in range(len(coef)):
            correlation = moments[j] - np.dot(matrix[j], coef) + matrix[j, j] * coef[j]
            new = np.sign(correlation) * max(abs(correlation) - penalties[j], 0.0) / matrix[j, j]
            largest = max(largest, abs(new - coef[j]))
            coef[j] = new
        if largest < 1e-10:
            break
    return coef
