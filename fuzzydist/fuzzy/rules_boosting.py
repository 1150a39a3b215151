"""The default way to learn rules: propose many, then boost over images."""

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray
from fuzzydist.fuzzy.memberships import LN2, Logic, Premises
from fuzzydist.fuzzy.rules_base import Rules, patches, soft_votes

CANDIDATES = 128
RULES = 32


def learn(
    examples: Features, positive: BoolArray, weights: FloatArray, logic: Logic, random: np.random.Generator
) -> Rules:
    own = examples.take(positive)
    rest = examples.take(~positive).local
    rest = rest[random.permutation(len(rest))[:4000]]
    seeds = own.local[random.permutation(len(own.local))[:CANDIDATES]]
    near = np.argsort(-(seeds @ own.local.T), axis=1)[:, : max(1, len(own) // 4)]
    spread = np.cov(rest.T)
    spread += np.eye(len(spread)) * (np.trace(spread) / len(spread) + 1e-6)
    centres = np.linalg.solve(spread, (own.local[near].mean(axis=1) - rest.mean(axis=0)).T).T
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    radii = np.full((len(centres), 1), (LN2 / 10) ** 0.5)
    logs = Premises(centres, radii, logic).on_images(examples.local, examples.offsets)
    thresholds = (logs[positive].mean(axis=0) + logs[~positive].mean(axis=0)) / 2
    slopes = 1 / (3 * logs.std(axis=0) + 1e-6)
    sign = np.where(positive, 1.0, -1.0)
    margins = (2 * soft_votes(logs, thresholds, slopes) - 1) * sign[:, None]
    d = weights / np.where(positive, weights[positive].sum(), weights[~positive].sum())
    alphas = np.zeros(len(centres))
    for _ in range(RULES):
        d /= d.sum()
        edges = d @ margins
        best = edges.argmax()
        alpha = np.arctanh(np.clip(edges[best], 1e-3, 0.99))
        alphas[best] += alpha
        d *= np.exp(-alpha * margins[:, best])
    k = alphas > 0
    rows = np.flatnonzero(np.repeat(positive, np.diff(examples.offsets)))[near[k]]
    return Rules(
        centres[k], radii[k], alphas[k] / alphas.sum(), thresholds[k], slopes[k], *patches(examples, rows)
    )
