"""Our own records as JSON beside named arrays. Only the classes listed here are ever built from a file."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import numpy as np

from omle_jax.agents.estimate import Estimate
from omle_jax.agents.evidence import ByLikelihood, ByOperators
from omle_jax.agents.learner import Learner
from omle_jax.agents.loop import Pending
from omle_jax.agents.records import Round, Run
from omle_jax.agents.settings import Settings
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.labels import Names
from omle_jax.core.policy import Policy
from omle_jax.core.regions import Regions
from omle_jax.core.spec import Spec
from omle_jax.games.forms.policies import JointPolicy, Menu, Strategy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.seats import Seat
from omle_jax.games.forms.tree import GameTree, TreeShape
from omle_jax.games.learning.codebook import Codebook
from omle_jax.games.learning.counts import LeafCounts
from omle_jax.games.learning.joint_estimate import JointEstimate
from omle_jax.games.learning.learner import GameLearner
from omle_jax.games.learning.records import GameRound, GameRun, GameSettings, Recommendation
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import Distributions, Model, built, system_of
from omle_jax.models.gaussian_pomdp import GaussianPOMDP
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.models.psr import PSR
from omle_jax.models.structured import FactoredMDP, LinearMDP, SparseBandit
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.fit import Fit
from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.problem import Candidate
from omle_jax.solvers.fitting.search import Generation
from omle_jax.solvers.fitting.triples import Triples

# The names of these classes and of their fields are the file format: renaming one needs a new version.
MODELS = (POMDP, GaussianPOMDP, PSR, KrausPSR, FactoredMDP, LinearMDP, SparseBandit)
_WHOLE = (
    *MODELS,
    Policy,
    Episodes,
    Fit,
    Run,
    Learner,
    POMG,
    GameTree,
    JointPolicy,
    Strategy,
    GameRun,
    GameLearner,
)
_PARTS = (
    Recommendation,
    GameSettings,
    Assumptions,
    ByLikelihood,
    ByOperators,
    Candidate,
    Codebook,
    LeafCounts,
    Spec,
    Distributions,
    Estimate,
    GameRound,
    Gaussians,
    Generation,
    JointEstimate,
    Merged,
    Menu,
    Names,
    Operators,
    Pending,
    Regions,
    Round,
    Seat,
    Settings,
    TreeShape,
    Triples,
)
_CLASSES: dict[str, Any] = {each.__name__: each for each in (*_WHOLE, *_PARTS)}
_CLASSES |= {"Declaration": Spec, "Lean": Merged}


def is_savable(obj: Any) -> bool:
    return isinstance(obj, _WHOLE) or (isinstance(obj, eqx.Module) and hasattr(obj, "pomdp"))


def taken_apart(obj: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """The object as JSON in which each array is named by its path, and those arrays."""
    arrays: dict[str, np.ndarray] = {}

    def encoded(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray | jax.Array):
            arrays[path] = np.array(value, order="C")
            return {"kind": "array", "name": path, "host": isinstance(value, np.ndarray)}
        if type(value) in _CLASSES.values():
            names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
            parts = {name: encoded(getattr(value, name), f"{path}.{name}".lstrip(".")) for name in names}
            return {"kind": type(value).__name__, **parts}
        if isinstance(value, (POMDP, PSR, KrausPSR)):
            raise InputError(
                f"a subclass of our models, such as {type(value).__name__}, cannot be saved:"
                " write a module whose pomdp() builds the model"
            )
        if isinstance(value, eqx.Module):
            leaves = encoded(jax.tree.leaves(eqx.filter(value, eqx.is_array)), f"{path}.leaves".lstrip("."))
            tables = encoded(value.pomdp(), f"{path}.pomdp".lstrip(".")) if hasattr(value, "pomdp") else None
            return {"kind": "custom", "class": type(value).__name__, "leaves": leaves, "pomdp": tables}
        if isinstance(value, tuple | list):
            return [encoded(item, f"{path}.{at}") for at, item in enumerate(value)]
        value = value.item() if isinstance(value, np.generic) else value
        return (
            {"kind": "float", "text": str(value)}
            if isinstance(value, float) and not math.isfinite(value)
            else value
        )

    return encoded(obj, ""), arrays


def put_together(content: Any, arrays: dict[str, np.ndarray], like: Any, source: str) -> Any:
    def decoded(node: Any) -> Any:
        if not isinstance(node, dict):
            return tuple(map(decoded, node)) if isinstance(node, list) else node
        if node["kind"] == "array":
            return arrays[node["name"]] if node["host"] else jax.device_put(arrays[node["name"]])
        if node["kind"] == "float":
            return {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}[node["text"]]
        if node["kind"] == "custom":
            return custom(node)
        return _CLASSES[node["kind"]](
            **{name: decoded(part) for name, part in node.items() if name != "kind"}
        )

    def custom(node: dict[str, Any]) -> Any:
        # Fitting goes on in the user's own parameters, so the bare tables would mislead.
        is_density = node["pomdp"] is None
        if like is None and (is_density or content["kind"] in ("Learner", "Fit")):
            example = "a model that has one" if is_density else f"{node['class']}(...)"
            raise InputError(f"{source} holds your own class {node['class']}: load it with like={example}")
        if like is None:
            return decoded(node["pomdp"])
        if isinstance(like, type):
            raise InputError(f"like must be an instance, such as {like.__name__}(...), and not the class")
        own, rest = eqx.partition(built(like).density if is_density else like, _has_shape)
        shapes, leaves = [leaf.shape for leaf in jax.tree.leaves(own)], decoded(node["leaves"])
        if shapes != [leaf.shape for leaf in leaves]:
            raise InputError(
                f"{source}: the arrays of like do not have the shapes of the saved {node['class']}"
            )
        found = eqx.combine(jax.tree.unflatten(jax.tree.structure(own), leaves), rest)
        if not (is_density or _are_alike(found, decoded(node["pomdp"]))):
            raise InputError(
                f"{source}: with the saved arrays, like builds another model than the saved {node['class']}"
                " did: give it the same class, and the same fields that are not arrays"
            )
        return found

    return decoded(content)


def _has_shape(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


def _are_alike(*models: Model) -> bool:
    """Loosely, since a file may be loaded in another precision."""
    one, other = (jax.tree.leaves(system_of(model)) for model in models)
    return list(map(np.shape, one)) == list(map(np.shape, other)) and all(
        np.allclose(*pair, rtol=1e-3, atol=1e-4, equal_nan=True) for pair in zip(one, other, strict=True)
    )
