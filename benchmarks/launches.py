"""The kernels that XLA would launch on an H100, from a compilation that needs JAX's CUDA plugin but no GPU.

    pip install jax-cuda13-plugin nvidia-cuda-nvcc nvidia-cuda-runtime
    JAX_PLATFORMS=cpu JAX_SKIP_CUDA_CONSTRAINTS_CHECK=1 python benchmarks/launches.py

A wait is a condition that the host must read back before it can launch more. A branch counts as its cheaper
side, and a loop whose length depends on the data as one pass for each step.
"""

import re
from unittest import mock

import equinox as eqx
import jax
import numpy as np
from _shared import header, our_total, problem, row
from jax.experimental import topologies

SIZES = [(4, 3, 6, 10, 65_536), (16, 4, 16, 20, 16_384), (64, 4, 64, 20, 4_096), (16, 1, 16, 20, 16_384)]
H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info { major: 9 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 device_memory_size: 84942979072 memory_bandwidth: 3352320000000
}"""


def compiled(function, *arguments):
    card = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1").devices[0]
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    sharding = jax.sharding.SingleDeviceSharding(card)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arrays)
    with mock.patch("jax.default_backend", lambda: "gpu"):
        return jax.jit(lambda arrays: function(*eqx.combine(arrays, rest))).lower(shapes).compile()


def launches_and_waits(program, open_length):
    text = program.as_text()
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) .*?\{\n(.*?)^\}", text, re.M | re.S))

    def of_line(line):
        kind, inner = (
            re.search(r" ([a-z-]+)\(", line)[1],
            [bodies[x] for x in re.findall(r"%([\w.-]+)", line) if x in bodies],
        )
        if kind == "while":
            known = re.search(r'known_trip_count":\{"n":"(\d+)', line)
            if known:
                return int(known[1]) * of_body(inner[1])
            # Only the loop over the chunks holds other loops, and it has one chunk.
            return (1 if " while(" in inner[1] else open_length) * (
                sum(map(of_body, inner)) + np.array([0, 1])
            )
        if kind == "conditional":
            return min(map(of_body, inner), key=sum) + np.array([0, 1])
        if kind == "call":
            return of_body(inner[0])
        return np.array([kind in ("fusion", "custom-call", "copy", "sort", "fusion-start"), 0])

    def of_body(body):
        return sum(map(of_line, body.splitlines()))

    return of_body(bodies[re.search(r"^ENTRY %(\S+)", text, re.M)[1]])


if __name__ == "__main__":
    header("Likelihood with gradient: S, A, O, H, N", "Launches", "Waits", "Memory")
    for size in SIZES:
        program = compiled(eqx.filter_value_and_grad(our_total), *problem(*size))
        memory = f"{program.memory_analysis().temp_size_in_bytes / 2**20:.0f} MiB"
        row(", ".join(map(str, size)), *launches_and_waits(program, size[3]), memory)
