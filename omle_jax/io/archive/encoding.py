"""Records as JSON beside named arrays."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from omle_jax.agents.algorithms import Algorithm
from omle_jax.core.errors import InputError
from omle_jax.inference.tables import Model, ModelClass, built, system_of
from omle_jax.io.archive.learners import OWN_ALGORITHM
from omle_jax.io.archive.schema import OBJECTS, SCHEMAS
from omle_jax.models.parts import are_built_in, spans_of

_KINDS = {schema.cls: kind for kind, schema in SCHEMAS.items()}
_OBJECTS = tuple(schema.cls for schema in OBJECTS.values())


def is_savable(obj: object) -> bool:
    return isinstance(obj, _OBJECTS) or (isinstance(obj, eqx.Module) and isinstance(obj, ModelClass))


def taken_apart(obj: object) -> tuple[object, dict[str, np.ndarray]]:
    """The object as JSON in which each array is named by its path, and those arrays."""
    arrays: dict[str, np.ndarray] = {}

    def encoded(value: object, path: str) -> object:
        if isinstance(value, np.ndarray | jax.Array):
            arrays[path] = np.array(value, order="C")
            return {"kind": "array", "name": path, "host": isinstance(value, np.ndarray)}
        if kind := _KINDS.get(type(value)):
            fields = SCHEMAS[kind].fields(value).items()
            return {"kind": kind} | {
                name: encoded(part, f"{path}.{name}".lstrip(".")) for name, part in fields
            }
        if isinstance(value, _OBJECTS):
            raise InputError(
                f"a subclass of our models, such as {type(value).__name__}, cannot be saved:"
                " write a module whose pomdp() builds the model"
            )
        if isinstance(value, eqx.Module):
            leaves = encoded(jax.tree.leaves(eqx.filter(value, eqx.is_array)), f"{path}.leaves".lstrip("."))
            tables = (
                encoded(value.pomdp(), f"{path}.pomdp".lstrip(".")) if isinstance(value, ModelClass) else None
            )
            return {"kind": "custom", "class": type(value).__name__, "leaves": leaves, "pomdp": tables}
        if isinstance(value, tuple | list):
            return [encoded(item, f"{path}.{at}") for at, item in enumerate(value)]
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"kind": "float", "text": str(value)}
        return value

    return encoded(obj, ""), arrays


def put_together(
    content: Any,
    arrays: dict[str, np.ndarray],
    builders: Mapping[str, Callable[..., object]],
    like: Model | None,
    learner: Algorithm | None,
) -> Any:
    def densities() -> Iterator[object]:
        """The user's own, in the order in which a file has them: once for each model in it."""
        parts = [
            part
            for _, part in spans_of(getattr(like and built(like), "density", None))
            if not are_built_in(part)
        ]
        yield from itertools.cycle(parts)

    own_parts = densities()

    def decoded(node: Any) -> Any:
        if not isinstance(node, dict):
            return tuple(map(decoded, node)) if isinstance(node, list) else node
        if node["kind"] == "array":
            return arrays[node["name"]] if node["host"] else jax.device_put(arrays[node["name"]])
        if node["kind"] == "float":
            return {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}[node["text"]]
        if node["kind"] == "custom":
            return custom(node)
        fields = {name: decoded(part) for name, part in node.items() if name != "kind"}
        if node["kind"] == "learner" and fields["settings"].learner == OWN_ALGORITHM:
            if not isinstance(learner, Algorithm):
                raise InputError("it holds a learner of your own: load it with learner=Algorithm(...)")
            fields["settings"] = dataclasses.replace(fields["settings"], learner=learner)
        return builders[node["kind"]](**fields)

    def custom(node: dict[str, Any]) -> object:
        # Fitting goes on in the user's own parameters, so the bare tables would mislead.
        is_density = node["pomdp"] is None
        if like is None and (is_density or content["kind"].lower() in ("learner", "fit")):
            example = "a model that has one" if is_density else f"{node['class']}(...)"
            raise InputError(f"it holds your own class {node['class']}: load it with like={example}")
        if like is None:
            return decoded(node["pomdp"])
        if isinstance(like, type):
            raise InputError(f"like must be an instance, such as {like.__name__}(...), and not the class")
        own, rest = eqx.partition(next(own_parts, None) if is_density else like, _has_shape)
        shapes, leaves = [leaf.shape for leaf in jax.tree.leaves(own)], decoded(node["leaves"])
        if shapes != [leaf.shape for leaf in leaves]:
            raise InputError(f"the arrays of like do not have the shapes of the saved {node['class']}")
        found = eqx.combine(jax.tree.unflatten(jax.tree.structure(own), leaves), rest)
        if not (is_density or _are_alike(found, decoded(node["pomdp"]))):
            raise InputError(
                f"with the saved arrays, like builds another model than the saved {node['class']}"
                " did: give it the same class, and the same fields that are not arrays"
            )
        return found

    return decoded(content)


def _has_shape(leaf: object) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


def _are_alike(*models: Model) -> bool:
    """Loosely, since a file may be loaded in another precision."""
    one, other = (jax.tree.leaves(system_of(built(model))) for model in models)
    return list(map(np.shape, one)) == list(map(np.shape, other)) and all(
        np.allclose(*pair, rtol=1e-3, atol=1e-4, equal_nan=True) for pair in zip(one, other, strict=True)
    )
