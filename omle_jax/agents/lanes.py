"""Several learners' next rounds as one program: a lane for each, on every device.

On a CPU a device takes one lane. On an accelerator it takes many, under `vmap`.
"""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

from omle_jax.agents.agent import Agent, State
from omle_jax.agents.kept import kept
from omle_jax.agents.learner import Learner
from omle_jax.agents.training import Rounds, run_rounds
from omle_jax.core.devices import backend
from omle_jax.core.spec import Environment
from omle_jax.core.tracing import take

_WIDEST, _MOST_BYTES = 1024, 2**30  # of one accelerator's lanes, and of their policies and states
_Inputs = tuple[Agent, Environment, State, np.ndarray]  # of `run_rounds`


class Lanes(NamedTuple):
    devices: int = 1
    width: int = 1  # lanes on each

    @classmethod
    def for_runs(cls, runs: int, learner: Learner) -> "Lanes":
        """Rounding may depend on the lanes, so count the runs that are finished too."""
        devices = min(runs, jax.local_device_count())
        if backend() == "cpu":
            return cls(devices)
        sizes = (
            sum(leaf.nbytes for leaf in jax.tree.leaves(each))
            for each in (learner.state, learner.state.policy)
        )
        fitting = _MOST_BYTES // (next(sizes) + learner.agent.rounds * next(sizes))
        return cls(devices, max(1, min(_WIDEST, fitting, -(-runs // devices))))

    @property
    def size(self) -> int:
        return self.devices * self.width

    def advance(self, runs: Sequence[tuple[Learner, Environment, int]], turns: int) -> list[Rounds]:
        """At most `size` runs of one `program_of`, each with the episodes to reach."""
        inputs = [_inputs(*run, turns) for run in runs]
        if self.size == 1:
            return [jax.device_get(run_rounds(*inputs[0]))]
        inputs += [_inputs(*runs[0], 0)] * (self.size - len(runs))
        stacked = jax.tree.map(
            lambda *leaves: np.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0], *inputs
        )
        results = jax.device_get(_side_by_side(self, stacked))
        return [take(results, lane) for lane in range(len(runs))]


def program_of(learner: Learner, env: Environment) -> Hashable:
    """The same for runs that differ only in their numbers."""
    leaves, structure = jax.tree.flatten(_inputs(learner, env, 0, 0))
    return structure, *(
        (x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) if eqx.is_array(x) else x for x in leaves
    )


def _inputs(learner: Learner, env: Environment, episodes: int, turns: int) -> _Inputs:
    agent = dataclasses.replace(
        learner.agent.expecting(env.spec.has_gaps), episodes=np.array(episodes, np.int32)
    )
    return agent, env, learner.state, np.array(turns, np.int32)


@kept
def _side_by_side(lanes: Lanes, stacked: _Inputs) -> Rounds:
    arrays, rest = eqx.partition(stacked, eqx.is_array)

    def of_lane(own: _Inputs) -> Rounds:
        return run_rounds(*eqx.combine(own, rest))

    def of_device(own: _Inputs) -> Rounds:
        if lanes.width > 1:
            return jax.vmap(of_lane)(own)
        return jax.tree.map(lambda leaf: leaf[None], of_lane(take(own, 0)))

    mesh, split = Mesh(jax.local_devices()[: lanes.devices], "runs", (AxisType.Auto,)), PartitionSpec("runs")
    return jax.shard_map(of_device, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)(arrays)
