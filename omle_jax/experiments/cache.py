"""JAX's store of compiled programs, for the command. The library changes no global setting."""

import platform

import jax
import platformdirs


def keep_compiled_programs() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # A cluster's nodes share a home folder, but one's machine code may not run on another.
        folder = platformdirs.user_cache_path("omle-jax") / platform.node()
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
