"""How often an estimate ± 1.96 standard errors covers the truth, over simulated logs.

    python benchmarks/standard_errors.py [LOGS [CASE ...]]

Every fit is a default one. The logs are drawn here, by code that shares nothing with the package.
"""

import sys

import jax
import numpy as np
from _shared import header, row
from scipy.special import expit, logit

import omle_jax as om

CASES = ("symbols", 256), ("symbols", 4096), ("three kinds, gaps and a covariate", 256)
ROWS, FIRST_SEED = 8, 2000
START, LEAVES = 0.4, np.array([0.2, 0.3])
LABELS, RATES, MEANS = (
    np.array([[0.7, 0.2, 0.1], [0.1, 0.25, 0.65]]),
    np.array([1.0, 3.0]),
    np.array([70.0, 76.0]),
)
ON_START, ON_LEAVING = 0.05, np.array([0.04, -0.03])


def drawn(rng, episodes, has_more):
    age = np.linspace(-17, 17, episodes) * has_more
    states = [(rng.random(episodes) < expit(logit(START) + ON_START * age)).astype(int)]
    for _ in range(ROWS - 1):
        now = states[-1]
        states.append(now ^ (rng.random(episodes) < expit(logit(LEAVES[now]) + ON_LEAVING[now] * age)))
    states = np.column_stack(states).ravel()
    frame = {"episode": np.arange(states.size) // ROWS, "age": 50 + np.repeat(age, ROWS)}
    frame["test"] = np.sum(rng.random((states.size, 1)) > LABELS[states].cumsum(1), axis=1)
    if not has_more:
        return om.Episodes.from_frame(frame, step=None, action=None, observation="test")
    for name, values in (("visits", rng.poisson(RATES[states])), ("weight", rng.normal(MEANS[states], 5))):
        frame[name] = np.where(rng.random(states.size) < 0.15, np.nan, values)
    kinds = {"observation": "test", "counts": ["visits"], "numeric": ["weight"], "covariates": ["age"]}
    return om.Episodes.from_frame(frame, step=None, **kinds)


def estimates(of, has_more):
    """Of a model, or of its errors."""
    found = {"start": of.start[1:], "transition": of.transition[0, [0, 1], [1, 0]]}
    if not has_more:
        return found | {"emission": of.emission}
    effects = np.append(of.start_effects["age"][1], of.transition_effects["age"][0, [0, 1], [1, 0]])
    return found | {
        "labels": of.label_probs["test"],
        "rates": of.rates["visits"],
        "means": of.means[:, 0],
        "effects": effects,
    }


TRUTH = {
    "start": START,
    "transition": LEAVES,
    "emission": LABELS,
    "labels": LABELS,
    "rates": RATES,
    "means": MEANS,
}
TRUTH["effects"] = np.append(ON_START, ON_LEAVING)

if __name__ == "__main__":
    logs = int(sys.argv[1]) if sys.argv[1:] else 400
    header("Log", "Episodes", "Estimates", "Covered", "Least and most of any one", "Marked")
    for name, episodes in [CASES[int(at)] for at in sys.argv[2:]] or CASES:
        misses, has_more = {}, name != "symbols"
        for seed in range(FIRST_SEED, FIRST_SEED + logs):
            fit = om.fit(
                data := drawn(np.random.default_rng(seed), episodes, has_more), 2, key=jax.random.key(seed)
            )
            errors = estimates(om.standard_errors(fit, data), has_more)
            for table, values in estimates(fit.model, has_more).items():
                misses.setdefault(table, []).append(np.ravel(abs(values - TRUTH[table]) / errors[table]))
        for table, each in misses.items():
            covered = np.mean(np.array(each) <= 1.96, axis=0)  # a marked one counts as a miss
            row(
                name,
                episodes,
                table,
                f"{covered.mean():.1%}",
                f"{covered.min():.1%}, {covered.max():.1%}",
                np.isnan(each).sum(),
            )
