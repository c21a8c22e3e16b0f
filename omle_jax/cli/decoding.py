"""What `omle-jax decode` does."""

from pathlib import Path

import numpy as np

from omle_jax.cli import reports
from omle_jax.cli.fitting import log_for
from omle_jax.cli.options import Columns
from omle_jax.core.labels import or_numbers
from omle_jax.io.decoded import Decoded
from omle_jax.io.formats import check_destination, read_model
from omle_jax.io.table_files import write_table


def decode_log(model: Path, log: Path, columns: Columns, out: Path, as_json: bool) -> None:
    with reports.plain_messages():
        check_destination("table", out, model, log)
        data = log_for(known := read_model(model), log, columns)
        write_table(table := (decoded := Decoded.of(known, data)).table(), out)
    states = decoded.smoothed.shape[1]
    facts = {
        "episodes": len(data),
        "rows": len(table),
        "state_names": or_numbers(decoded.states, states),
        "rows_by_state": np.bincount(decoded.path, minlength=states).tolist(),
        "columns": table.column_names,
    }
    reports.show(facts | {"out": str(out)}, as_json)
