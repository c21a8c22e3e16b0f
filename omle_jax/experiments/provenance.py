"""What a seed's numbers depend on: the software, the device and every setting. It names no machine."""

import functools
import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import msgspec

from omle_jax.agents.records import Run
from omle_jax.core.devices import backend
from omle_jax.core.version import VERSION
from omle_jax.experiments.config.paths import name_of, with_paths
from omle_jax.experiments.config.schema import Config
from omle_jax.games.learning.records import GameRun
from omle_jax.kernels import build

_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "equinox", "optax")
_OPTIONS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_disable_most_optimizations",
)


class Compiler(msgspec.Struct, frozen=True):
    """The settings of a process that change a seed's numbers."""

    xla_flags: str  # but for those that name a path
    options: dict[str, bool | str | None]  # of JAX
    kernel: bool  # whether kernels in C may run, and none has failed to build

    @classmethod
    def here(cls) -> "Compiler":
        flags = (flag for flag in os.environ.get("XLA_FLAGS", "").split() if not {"/", "\\"} & set(flag))
        options = {name: jax.config.values.get(name) for name in _OPTIONS}
        has_kernels = build.is_available() and not build.has_failed()
        return cls(" ".join(flags), options, has_kernels)

    def as_variables(self) -> dict[str, str]:
        options = {name.upper(): str(each) for name, each in self.options.items() if each is not None}
        return options | {"XLA_FLAGS": self.xla_flags, "OMLE_JAX_KERNEL": str(int(self.kernel))}


class Platform(msgspec.Struct, frozen=True):
    versions: dict[str, str]
    backend: str
    device: str
    architecture: str
    compiler: Compiler
    processor: str = ""
    c_compiler: str = ""  # that of the kernels

    @classmethod
    def here(cls) -> "Platform":
        return cls(
            _versions() | {"python": platform.python_version()},
            backend(),
            jax.local_devices(backend=backend())[0].device_kind,
            f"{platform.system()} {platform.machine()}",
            compiler := Compiler.here(),
            _processor(),
            build.compiler_version() if compiler.kernel else "",
        )

    def differences(self, earlier: "Platform") -> list[str]:
        now, then = self._facts(), earlier._facts()
        return [
            f"{name} was {then.get(name)!r} and is {each!r}"
            for name, each in now.items()
            if then.get(name) != each
        ]

    def _facts(self) -> dict[str, Any]:
        facts = msgspec.to_builtins(self)
        compiler = facts.pop("compiler")
        return facts.pop("versions") | compiler.pop("options") | compiler | facts

    def __str__(self) -> str:
        software = f"omle-jax {self.versions['omle-jax']} with JAX {self.versions['jax']}"
        bits = 64 if self.compiler.options["jax_enable_x64"] else 32
        host = ", ".join(filter(None, (self.processor, self.architecture)))
        return f"{software}, on {self.device} ({host}), in float{bits}"


class Provenance(msgspec.Struct, frozen=True):
    seed: int
    platform: Platform
    config: dict[str, Any]  # resolved
    horizon: int  # as the learner had it, which a config may leave to its world
    lanes: int  # under `vmap` on its device
    sha256: dict[str, str]
    begun_on: list[Platform] = []  # any others, from whose checkpoints it was resumed

    @classmethod
    def of(
        cls,
        config: Config,
        seed: int,
        run: Run | GameRun,
        lanes: int,
        sha256: dict[str, str],
        earlier: list[Platform],
    ) -> "Provenance":
        horizon, here = run.horizon if isinstance(run, GameRun) else run.settings.horizon, Platform.here()
        others = [each for each in earlier if each != here]
        return cls(seed, here, settings_of(config, seed), int(horizon), lanes, sha256, others)


def settings_of(config: Config, seed: int) -> dict[str, Any]:
    """With a file's name alone, since the config has made its path absolute."""
    return with_paths(msgspec.structs.replace(config, seeds=[seed]).as_written(), name_of)


@functools.cache
def _processor() -> str:
    """Its model, for which XLA and the kernel compile."""
    described = path.read_text(errors="replace") if (path := Path("/proc/cpuinfo")).exists() else ""
    named = re.search(r"^model name\s*: (.+)", described, re.MULTILINE)
    return named[1] if named else platform.processor()


@functools.cache
def _versions() -> dict[str, str]:
    return {"omle-jax": VERSION} | {name: metadata.version(name) for name in _LIBRARIES}
