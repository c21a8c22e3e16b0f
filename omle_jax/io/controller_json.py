"""A controller as JSON that a few lines in any language can run."""

from dataclasses import replace

import msgspec
import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.labels import count_and_labels
from omle_jax.io.policy_json import VERSION, Heading, shaped
from omle_jax.planning.controller import Controller

CONTROLLER_FORMAT = "omle-jax controller"


class _Node(msgspec.Struct):
    action_probs: list[float]
    next_probs: list[list[list[float]]]  # by action and observation; the last is for a missing one


class _Document(Heading, omit_defaults=True):
    discount: float | None  # null for the model's
    actions: int | list[str]
    observations: int | list[str] | None  # null if the controller ignores them
    start: list[list[float]]  # one row, or a row for each first observation and a missing one
    nodes: list[_Node]
    order_is_arbitrary: bool = False


def controller_json(controller: Controller) -> bytes:
    graph = controller.policy_graph()
    document = _Document(
        CONTROLLER_FORMAT,
        VERSION,
        controller.discount,
        list(controller.names.actions or ()) or controller.actions,
        list(controller.names.observations or ()) or controller.observations,
        np.atleast_2d(controller.start_probs).tolist(),
        list(map(_Node, graph.action_probs[0].tolist(), graph.node_probs[graph.successors[0]].tolist())),
        controller.order_is_arbitrary,
    )
    return msgspec.json.encode(document) + b"\n"


def controller_from_json(text: str) -> Controller:
    document = msgspec.json.decode(text, type=_Document)
    actions, action_labels = count_and_labels("actions", document.actions)
    shown = document.observations
    seen, labels = (0, None) if shown is None else count_and_labels("observations", shown)
    if not (nodes := len(document.nodes)):
        raise InputError("it has no nodes")
    later = shaped(
        "next_probs", [node.next_probs for node in document.nodes], (nodes, actions, seen + 1, nodes)
    )
    found = Controller.from_probs(
        document.start[0] if len(document.start) == 1 else document.start,
        shaped("action_probs", [node.action_probs for node in document.nodes], (nodes, actions)),
        later[:, :, :-1],
        missing=later[:, :, -1],
        discount=document.discount,
        action_names=action_labels,
        observation_names=labels,
    )
    return replace(found, order_is_arbitrary=document.order_is_arbitrary)
