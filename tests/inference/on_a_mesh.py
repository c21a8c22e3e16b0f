"""Run by test_mesh.py: prints how far the results on a mesh lie from those of one device.

python on_a_mesh.py DEVICES AXIS_TYPE [COORDINATOR PROCESS]
"""

import sys

import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import omle_jax as om

devices, axis_type, *hosts = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
if hosts:
    jax.distributed.initialize(hosts[0], 2, int(hosts[1]), cluster_detection_method="deactivate")

rng = np.random.default_rng(0)
model = om.worlds.random(2, 2, 3, 0.4, jax.random.key(0))
data = om.simulate(model, om.Policy.uniform(2, 4), 100, jax.random.key(1))
data = om.Episodes.from_arrays(data.observations, data.actions, lengths=rng.integers(5, size=100))


@eqx.filter_jit
@eqx.filter_value_and_grad
def loss(model, data):
    return (
        om.log_likelihood(model, data) @ np.linspace(0, 1, len(data)) + om.beliefs(model, data)[:, 1, 0].sum()
    )


def results(split):
    fit = om.fit(data[:99], init=model, restarts=0, max_iterations=20, key=jax.random.key(0))
    return ravel_pytree(jax.device_get((loss(model, split), fit.log_likelihood)))[0].tolist()


alone = results(data)
mesh = jax.make_mesh((jax.device_count(),), ("episodes",), axis_types=(AxisType[axis_type],))
pieces = jax.device_put(jax.device_get(data), NamedSharding(mesh, PartitionSpec("episodes")))
with jax.set_mesh(mesh):
    assert "all_gather" in loss.lower(model, pieces).as_text()
    print(np.abs(np.subtract(results(pieces), alone)).max())
