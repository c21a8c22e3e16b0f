"""PSRs: converted from the public model files, and fitted to a process that no POMDP gives.

python benchmarks/psr.py
"""

import jax
import numpy as np
from _shared import DATA, header, row

import omle_jax as om

MOST_STATES, HORIZON, EPISODES = 20, 10, 200
CLOCK_ANGLE, CLOCK_HORIZON, CLOCK_EPISODES = 1.0, 40, 1000


def conversion_errors(model):
    """The rank that was saved, and the errors of the log-likelihoods and of a planned policy's value."""
    psr, policy = (
        om.PSR.from_pomdp(model),
        om.plan(model, HORIZON, discount=1, sweeps=2, seconds=None).policy.smoothed(0.3),
    )
    data = om.simulate(model, policy, EPISODES, jax.random.key(0))
    paying = psr if psr.has_linear_rewards else om.PSR.from_pomdp(model, keep_rewards=True)
    (ours, scores), (worth, value) = (
        [measure(each, other) for each in pair]
        for measure, other, pair in (
            (om.log_likelihood, data, (psr, model)),
            (om.value, policy, (paying, model)),
        )
    )
    return (
        psr,
        np.max(np.abs(ours - scores) / np.maximum(1, -scores)),
        abs(worth - value) / max(1, abs(value)),
    )


def conversions():
    header(
        "Precision",
        "Files",
        "Of rank below S",
        "Largest error: log-likelihood",
        "value",
        "Rewards not linear in",
    )
    for wide in (False, True):
        with jax.enable_x64(wide):
            found = {}
            for path in sorted((DATA / "pomdp").glob("*.pomdp")):
                try:
                    model = om.read_pomdp(path)
                except om.InputError:  # some are malformed on purpose
                    continue
                if model.states <= MOST_STATES:
                    found[path.stem] = model.states, *conversion_errors(model)
                    jax.clear_caches()
        row(
            "float64" if wide else "float32",
            len(found),
            sum(psr.rank < states for states, psr, *_ in found.values()),
            *(f"{each:.0e}" for each in np.max([errors for _, _, *errors in found.values()], 0)),
            ", ".join(f"`{name}`" for name, (_, psr, *_) in found.items() if not psr.has_linear_rewards),
        )


def clock(rng):
    """Jaeger's probability clock: the probability of a 1 swings with the time since the last one."""

    def survival(ticks):
        return 0.85**ticks * (1 + 0.08 * np.sin(CLOCK_ANGLE * ticks) / np.sin(CLOCK_ANGLE / 2))

    seen, ticks, score = [], np.zeros(CLOCK_EPISODES), 0
    for _ in range(CLOCK_HORIZON + 1):
        probability = survival(ticks + 1) / survival(ticks)
        assert np.all(probability < 1)
        seen.append(rng.random(CLOCK_EPISODES) > probability)
        ticks, score = (
            np.where(seen[-1], 0, ticks + 1),
            score + np.log(np.where(seen[-1], 1 - probability, probability)),
        )
    shown = np.pad(np.transpose(seen).astype(int), ((0, 0), (1, 0)), constant_values=-1)
    return om.Episodes.from_arrays(shown), score.mean()


def clocks(seeds=5):
    header("Model", "Parameters", "Held-out nats an episode below the truth: median (range)")
    models = {"`KrausPSR`, size 2": {"init": om.KrausPSR.of(2, 1, 2, first_observation=False)}}
    for name, form in (
        models | {f"POMDP, {states} states": {"states": states} for states in (3, 4, 5)}
    ).items():
        losses = []
        for seed in range(seeds):
            (data, _), (held_out, truth) = (clock(np.random.default_rng([seed, part])) for part in (0, 1))
            fit = om.fit(data, key=jax.random.key(seed), **form)
            losses.append(truth - om.log_likelihood(fit.model, held_out).mean())
        row(name, fit.parameters, "{:.3f} ({:.3f} to {:.3f})".format(*np.percentile(losses, [50, 0, 100])))


if __name__ == "__main__":
    conversions()
    print()
    clocks()
