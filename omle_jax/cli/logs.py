"""Reading a log by the command's options on columns."""

from pathlib import Path

from omle_jax.cli.options import Columns
from omle_jax.core.episodes import Episodes
from omle_jax.inference.tables import Model, system_of
from omle_jax.io.logs import read_log


def log_for(model: Model | None, path: Path, columns: Columns) -> Episodes:
    """A model of vectors may name their columns itself."""
    known = (
        model is not None and not {"observation", "labels"} & set(columns) and system_of(model).names.columns
    )
    return read_log(path, **({"numeric": known} if known else {}) | columns)
