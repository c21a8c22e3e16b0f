"""What `omle-jax inspect` does."""

from pathlib import Path

from omle_jax.cli import descriptions, reports
from omle_jax.cli.options import Columns
from omle_jax.core.devices import double_precision
from omle_jax.core.errors import InputError
from omle_jax.games.forms.pomg import POMG
from omle_jax.inference.tables import as_one_agent
from omle_jax.io.archive.schema import MODELS
from omle_jax.io.formats import read_any
from omle_jax.planning.controller import Controller


def inspect_file(file: Path, columns: Columns, tables: bool, as_json: bool) -> None:
    with reports.plain_messages(), double_precision():
        found = read_any(file, **columns)
        model = getattr(found, "model", found)
        if tables and not isinstance(model, (*MODELS, POMG, Controller)):
            raise InputError(f"{file}: this holds a {type(model).__name__}, which has no tables to print")
        reports.show(descriptions.describe(found), as_json)
        if tables and not as_json:
            reports.show_tables(as_one_agent(model))
