"""Default fits of public logs against their published and reference figures.

    python benchmarks/real_logs.py

The logs are found through OMLE_DATA.
"""

import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from _shared import DATA, header, row

import omle_jax as om

LOGS = DATA / "logs"
KEY = jax.random.key(0)
RLMS = {1: -14943.73, 2: -13921.09, 3: -13557.20, 4: -13392.93, 5: -13361.36}
DIPPER = {"flood": (0.3855, 0.5539), "normal": (0.5463, 0.6674), "detection": (0.8337, 0.9478)}


class Recapture(eqx.Module):
    """Cormack-Jolly-Seber: survival in flood and normal years, and the probability of a sighting."""

    logits: jax.Array

    def pomdp(self):
        flood, normal, seen = jax.nn.sigmoid(self.logits)
        return om.POMDP.from_probs(
            start=[1, 0],
            transition=[[[lives, 1 - lives], [0, 1]] for lives in (flood, normal)],
            emission=[[seen, 1 - seen], [0, 1]],
            action_names=["flood", "normal"],
            observation_names=["seen", "unseen"],
        )


def panel():
    comparison = om.compare_states(om.read_log(LOGS / "rlms.csv"), range(1, 7), key=KEY)
    for states, reference in RLMS.items():
        row(f"`rlms.csv`, S = {states}", f"{comparison.fits[states].log_likelihood:.2f}", f"{reference:.2f}")
    row("`rlms.csv`, S by BIC (held out)", f"{comparison.by_bic} ({comparison.by_held_out})", 4)


def rats():
    data = om.read_log(LOGS / "rats.csv")
    row("`rats.csv`, S = 2", f"{om.fit(data, 2, key=KEY).log_likelihood:.3f}", -20837.647)


def dipper():
    data = om.read_log(LOGS / "dipper.csv")
    fit = om.fit(data, init=Recapture(jnp.zeros(3)), key=KEY)
    row("`dipper.csv`, a custom model", f"{fit.log_likelihood:.3f}", -330.051)
    for at, (name, reference) in enumerate(DIPPER.items()):
        probability = eqx.Partial(lambda at, model: jax.nn.sigmoid(model.logits[at]), jnp.array(at))
        ends = (f"{low:.4f} to {high:.4f}" for low, high in (om.interval(fit, data, probability), reference))
        row(f"`dipper.csv`, {name}", *ends)


def bus_fit():
    """The bin is the state. Keeping costs 0.02 a bin each month, and replacing costs 10."""
    data, bins = om.read_log(LOGS / "bus.csv"), np.arange(78)
    keep = np.eye(78)[np.minimum(bins[:, None] + np.arange(3), 77)].mean(1)
    init = om.POMDP.from_probs(
        start=np.full(78, 1 / 78),
        transition=[keep, np.full((78, 78), 1 / 78)],
        emission=np.eye(78),
        state_reward=[-0.02 * bins, np.full(78, -10)],
        action_names=["keep", "replace"],
    )
    return om.fit(data, init=init, key=KEY, restarts=0), data


def replacing_at(threshold):
    return om.Policy.reactive(["keep" if at < threshold else "replace" for at in range(78)], horizon=36)


def bus():
    fit, data = bus_fit()
    for name, threshold in (("never replace", 78), ("replace at bin 10", 10)):
        policy = replacing_at(threshold)
        row(
            f"`bus.csv`, 36 months, {name}",
            "{:.1f} to {:.1f}".format(*om.value_interval(fit, data, policy)),
            "",
        )


if __name__ == "__main__":
    header("Log", "Found", "Reference")
    for case in (panel, rats, dipper, bus):
        began = time.perf_counter()
        case()
        row(f"seconds for {case.__name__}", f"{time.perf_counter() - began:.0f}", "")
