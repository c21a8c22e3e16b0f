"""Logs: tables with a row for each step, as people save them."""

from omle_jax.io.logs.reading import read_log

__all__ = ["read_log"]
