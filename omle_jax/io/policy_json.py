"""A policy as JSON that a few lines in any language can run."""

from dataclasses import replace
from typing import Any

import jax
import msgspec
import numpy as np

from omle_jax.core.errors import InputError, check_distributions, check_number, refuse_any
from omle_jax.core.labels import Names, checked_labels, count_and_labels
from omle_jax.core.policy import Policy
from omle_jax.core.regions import Regions
from omle_jax.core.variables import Variables

FORMAT, VERSION = "omle-jax policy", 1
# A name of its own, or a reader that knows only horizons would take it for a policy of one step.
ENDLESS_FORMAT = "omle-jax endless policy"


class _Entry(msgspec.Struct, omit_defaults=True):
    probability: float
    node: list[int]  # by first observation; the last is for a missing one
    # A vector x is seen as the centre c with the shortest (x - c) @ axes.
    centres: list[list[float]] | None = None
    axes: list[list[float]] | None = None


class _Node(msgspec.Struct):
    action_probs: list[float]
    next: list[list[int]]  # by action and observation


class Heading(msgspec.Struct):
    format: str
    version: int


class _Document(Heading, omit_defaults=True):
    discount: float | None  # null for the model's
    actions: int | list[str]
    observations: int | list[str] | None  # null if the policy ignores them
    entries: list[_Entry]
    steps: list[list[_Node]]
    columns: list[str] | None = None
    order_is_arbitrary: bool = False
    # By column, "measurement", "count" or its labels. In x, each label is then a 0 or a 1.
    kinds: list[str | list[str]] | None = None


def policy_json(policy: Policy) -> bytes:
    policy = jax.device_get(policy)
    policy = replace(policy, regions=policy.regions and policy.regions.measured_from(None))
    probs, successors, entries, shares, *regions = (leaf.tolist() for leaf in jax.tree.leaves(policy))
    variables = policy.regions and policy.regions.variables
    document = _Document(
        ENDLESS_FORMAT if policy.is_endless else FORMAT,
        VERSION,
        policy.discount,
        list(policy.names.actions or ()) or policy.actions,
        list(policy.names.observations or ()) or policy.observations,
        list(map(_Entry, shares, entries, *regions)),
        [list(map(_Node, *layer)) for layer in zip(probs, successors, strict=True)],
        list(variables.names if variables else policy.names.columns or ()) or None,
        policy.order_is_arbitrary,
        list(variables.kinds) if variables else None,  # type: ignore[arg-type]
    )
    return msgspec.json.encode(document) + b"\n"


def format_of(text: str | msgspec.Raw, *known: str) -> str:
    heading = msgspec.json.decode(text, type=Heading)
    if heading.format not in known or heading.version > VERSION:
        raise InputError(
            f"it is '{heading.format:.40}' version {heading.version}, not '{known[0]}' {VERSION}"
        )
    return heading.format


def policy_from_json(text: str | msgspec.Raw) -> Policy:
    format_of(text, FORMAT, ENDLESS_FORMAT)
    return _policy(msgspec.json.decode(text, type=_Document))


def _policy(document: _Document) -> Policy:
    actions, action_labels = count_and_labels("actions", document.actions)
    shown = document.observations
    seen, labels = (0, None) if shown is None else count_and_labels("observations", shown)
    if not (document.entries and document.steps and document.steps[0]):
        raise InputError("it has no entries or no nodes")
    layers = len(document.steps), len(document.steps[0]), actions
    probs = shaped(
        "action_probs", [[node.action_probs for node in layer] for layer in document.steps], layers
    )
    successors = shaped(
        "next", [[node.next for node in layer] for layer in document.steps], (*layers, seen + 1)
    )
    entries = shaped("entries", [entry.node for entry in document.entries], (len(document.entries), seen + 1))
    for name, nodes in (("next", successors), ("entries", entries)):
        refuse_any(name, nodes, (nodes < 0) | (nodes >= layers[1]), "is {}, which is not a node")
    shares = check_distributions("entries", np.array([entry.probability for entry in document.entries]))
    check_distributions("action_probs", probs)
    arrays = probs, successors.astype(np.int32), entries.astype(np.int32), shares
    discount = document.discount and check_number("discount", document.discount, 0, 1)
    regions = _regions(document, seen)
    columns = regions and checked_labels("columns", document.columns, regions.dimensions)
    names = Names(None, action_labels, labels, columns)
    return Policy(
        *jax.device_put(arrays),
        regions=regions,
        discount=discount,
        names=names,
        order_is_arbitrary=document.order_is_arbitrary,
        is_endless=document.format == ENDLESS_FORMAT,
    )


def _regions(document: _Document, count: int) -> Regions | None:
    entries, variables = document.entries, None
    if all(entry.centres is None for entry in entries):
        return None
    if document.kinds is not None:
        columns = checked_labels("columns", document.columns or (), len(document.kinds)) or ()
        variables = Variables.of(dict(zip(columns, document.kinds, strict=True)))
    dimensions = len(variables.features if variables else entries[0].axes or ())
    return Regions.of(
        shaped("centres", [entry.centres for entry in entries], (len(entries), count, dimensions)),
        shaped("axes", [entry.axes for entry in entries], (len(entries), dimensions, dimensions)),
        variables,
    )


def shaped(name: str, nested: list, shape: tuple[int, ...]) -> Any:
    if np.asarray(nested, object).shape != shape:
        raise InputError(f"{name} must have the shape {list(shape)}")
    return np.array(nested, float)
