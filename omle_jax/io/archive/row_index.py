"""The fields of a saved `RowIndex`. Ids and steps may be text or times, so they are kept as Arrow's bytes."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from omle_jax.core.row_index import RowIndex


def fields_of(index: RowIndex) -> dict[str, object]:
    numbers = {"counts": index.counts, "times": index.times, "lines": index.lines}
    keywords = msgspec.json.encode(index.keywords).decode()
    return {"keywords": keywords, "ids": _as_bytes(index.ids), "steps": _as_bytes(index.steps)} | numbers


def from_fields(keywords: str, ids: np.ndarray | None, steps: np.ndarray | None, **numbers: Any) -> RowIndex:
    return RowIndex(msgspec.json.decode(keywords), _from_bytes(ids), _from_bytes(steps), **numbers)


def _as_bytes(values: pa.Array | None) -> np.ndarray | None:
    if values is None:
        return None
    sink, batch = pa.BufferOutputStream(), pa.record_batch({"values": values})
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_bytes(content: np.ndarray | None) -> pa.Array | None:
    if content is None:
        return None
    (values,) = pa.ipc.open_stream(content.tobytes()).read_next_batch().columns
    values.validate(full=True)
    return values
