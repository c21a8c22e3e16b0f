"""Format 2: the name of each kind of record, and its fields. Only these are ever built from a file.

A field is written `name`, or `name=attribute` where the code has another word for it. So a class or an
attribute may be renamed freely, while a change to the names here needs a new version.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from omle_jax.agents.auto import AutoLearner, Hidden
from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Pending, Round, Run
from omle_jax.agents.settings import Settings
from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import Names
from omle_jax.core.origin import Centred, Origin
from omle_jax.core.policy import Policy
from omle_jax.core.ragged import RaggedEpisodes
from omle_jax.core.regions import Regions
from omle_jax.core.row_index import RowIndex
from omle_jax.core.spec import Spec
from omle_jax.core.termination import Termination
from omle_jax.core.variables import Variables
from omle_jax.games.forms.policies import JointPolicy, Menu, Strategy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.seats import Seat
from omle_jax.games.forms.tree import GameTree, TreeShape
from omle_jax.games.learning.codebook import Codebook
from omle_jax.games.learning.counts import LeafCounts
from omle_jax.games.learning.joint_estimate import JointEstimate
from omle_jax.games.learning.learner import GameLearner
from omle_jax.games.learning.records import GameRound, GameRun, GameSettings, Recommendation
from omle_jax.inference.effects import Effects
from omle_jax.inference.operators import Operators
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.tables import Distributions
from omle_jax.io.archive import learners, row_index
from omle_jax.models.gaussian_pomdp import GaussianPOMDP
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.mixed_pomdp import MixedPOMDP
from omle_jax.models.parts import Categorical, Parts, Poisson
from omle_jax.models.pomdp import POMDP
from omle_jax.models.psr import PSR
from omle_jax.models.sparse import SparsePOMDP
from omle_jax.models.structured import FactoredMDP, LinearMDP, SparseBandit
from omle_jax.planning.controller import Choices, Controller
from omle_jax.planning.result import Plan
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.fit import Fit


class Schema(NamedTuple):
    cls: type
    fields: Callable[[Any], Mapping[str, object]]
    build: Callable[..., object]  # from those fields


def _record(cls: type, fields: str, build: Callable[..., object] | None = None) -> Schema:
    attributes = {
        name: attribute or name for name, _, attribute in (each.partition("=") for each in fields.split())
    }
    return Schema(
        cls,
        lambda value: {name: attrgetter(attribute)(value) for name, attribute in attributes.items()},
        lambda **given: (build or cls)(**{attributes[name]: part for name, part in given.items()}),
    )


def _pomdp(cls: type) -> Schema:
    return _record(
        cls,
        "logits support reward state_reward=known_state_reward reward_values log_reward_noise density names"
        " stationary emits_by_action shows_state density_is_by_state interpolates_rewards discount effects",
        lambda **given: cls(**given, termination=Termination.of(given["names"])),
    )


def _operators(**given: Any) -> Operators:
    parts = [given.pop(f"rewards.{part}") for part in ("first", "by_observation", "by_state", "values")]
    outcomes = tuple(given.pop("termination.outcomes", ()))  # which no state's label tells
    termination = Termination.of(given["names"])._replace(outcomes=outcomes)
    return Operators(rewards=Rewards.of(*parts), termination=termination, **given)


# What `save` takes.
OBJECTS = {
    "pomdp": _pomdp(POMDP),
    "gaussian_pomdp": _pomdp(GaussianPOMDP),
    "mixed_pomdp": _pomdp(MixedPOMDP),
    "sparse_pomdp": _record(
        SparsePOMDP, "start arrivals arrival_probs emission first_emission reward state_reward names discount"
    ),
    "psr": _record(PSR, "operators outcomes core_tests=tests_by_step"),
    "kraus_psr": _record(
        KrausPSR,
        "first_roots amplitudes reward reward_values names stationary shows_first_observation discount",
    ),
    "factored_mdp": _record(FactoredMDP, "logits start reward parents"),
    "linear_mdp": _record(LinearMDP, "logits features arrivals start reward"),
    "sparse_bandit": _record(SparseBandit, "logits features"),
    "policy": _record(
        Policy,
        "action_probs successors entries entry_probs regions discount names order_is_arbitrary is_endless",
    ),
    "controller": _record(Controller, "logits support discount names order_is_arbitrary"),
    "plan": _record(Plan, "policy value upper_bound alpha_vectors alpha_actions"),
    "episodes": _record(
        Episodes,
        "observations actions rewards weights terminated states centred names order_is_arbitrary"
        " covariates index",
    ),
    "ragged_episodes": _record(RaggedEpisodes, "groups places index"),
    "fit": _record(
        Fit, "model log_likelihood converged bic parameters revealing iterations notes assumptions sizing"
    ),
    "run": Schema(Run, learners.run_fields, Run),
    "learner": Schema(Learner, learners.learner_fields, learners.learner_from),
    "auto_learner": _record(
        AutoLearner, "spec settings key=key_data episodes=data history policies pending hidden turns former"
    ),
    "pomg": _record(POMG, "joint reward state_reward seats"),
    "game_tree": _record(GameTree, "tree chances=probs payoffs"),
    "joint_policy": _record(JointPolicy, "pools profiles weights"),
    "strategy": _record(Strategy, "probs reach menu"),
    "game_run": _record(GameRun, "policy model history chosen recommended settings horizon discount"),
    "game_learner": _record(
        GameLearner, "settings knowledge key_data episodes history policies pending recommended"
    ),
}

MODELS = POMDP, SparsePOMDP, PSR, KrausPSR, FactoredMDP, LinearMDP, SparseBandit

SCHEMAS = OBJECTS | {
    "names": _record(Names, "states actions observations columns origin variables covariates"),
    "variables": _record(Variables, "names kinds"),
    "row_index": Schema(RowIndex, row_index.fields_of, row_index.from_fields),
    "effects": _record(Effects, "start transition centre given start_terms transition_terms"),
    "parts": _record(Parts, "parts widths"),
    "categorical": _record(Categorical, "logits support labels=kind"),
    "poisson": _record(Poisson, "log_rates"),
    "origin": _record(Origin, "point leeway"),
    "centred": _record(Centred, "values origin"),
    "tables": _record(Distributions, "start transition emission first_emission reward"),
    "gaussians": _record(Gaussians, "means log_scales slants"),
    "operators": _record(
        Operators,
        "first_reward=rewards.first observation_reward=rewards.by_observation state_reward=rewards.by_state"
        " reward_values=rewards.values horizon names opening matrices totals highest_reward"
        " shows_first_observation has_linear_rewards discount outcomes=termination.outcomes",
        _operators,
    ),
    "choices": _record(Choices, "start action successor"),
    "regions": _record(Regions, "centres axes origin variables"),
    "assumptions": _record(Assumptions, "alpha m pinned ties prior variance_floor"),
    "spec": _record(
        Spec,
        "actions observations stationary emits_by_action shows_first_observation observation_reward"
        " reward_range names outcomes states horizon dimensions components covariance normal_rewards"
        " reward_levels terminates has_gaps discount is_open",
    ),
    "hidden": _record(Hidden, "policy episodes counts first last"),
    "settings": _record(
        Settings,
        "states horizon stationary learner alpha m discount beta delta operator_radius epsilon growth"
        " core_actions is_endless may_read_step",
    ),
    "round": _record(
        Round, "episodes mean_return beta log_likelihood gap revealing multiplier optimistic_value"
    ),
    "pending": _record(Pending, "policy round=record"),
    "seat": _record(Seat, "name actions observations names"),
    "menu": _record(Menu, "infosets actions"),
    "tree": _record(TreeShape, "parent branch mover infoset menus player_names"),
    "game_settings": _record(GameSettings, "learner equilibrium player growth"),
    "game_round": _record(GameRound, "episodes mean_return beta log_likelihood optimistic_value"),
    "recommendation": _record(Recommendation, "episodes policy"),
    "leaf_counts": _record(LeafCounts, "tree reward_range beta arrivals paid"),
    "joint_estimate": _record(JointEstimate, "seats observation_reward=shown codebook learner"),
    "codebook": _record(Codebook, "sums counts reward_range"),
}
