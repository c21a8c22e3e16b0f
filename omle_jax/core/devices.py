"""The kind of device that a program is traced for."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import jax


def backend() -> str:
    """The platform, such as gpu. Unlike `jax.default_backend`, it heeds `jax.default_device`."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.default_backend() if chosen is None else getattr(chosen, "platform", chosen)


@contextmanager
def double_precision() -> Iterator[None]:
    """Compute in float64. A TPU has none, so its host takes over."""
    with ExitStack() as contexts:
        contexts.enter_context(jax.enable_x64())
        if backend() == "tpu":
            contexts.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
        yield
