"""Checking that the tables given for a POMDP agree about its sizes."""

from omle_jax.core.errors import InputError


def check_shapes(shapes: dict[str, tuple[int, ...]], stationary: bool) -> tuple[dict[str, int], bool]:
    """The size of each named axis, and whether emissions depend on the action."""
    for name in ("start", "transition", "emission"):
        if name not in shapes:
            raise InputError(f"a POMDP needs {name}")
    if ("reward_probs" in shapes) != ("reward_values" in shapes):
        raise InputError("reward_probs and reward_values go together: give both or neither")
    if "reward_probs" in shapes and "state_reward" in shapes:
        raise InputError("give state_reward or reward_probs, not both: the first is the mean of the second")
    if "reward_noise" in shapes and "state_reward" not in shapes:
        raise InputError("reward_noise needs state_reward, the mean that it lies around")

    per_action, per_observation = ("", "") if stationary else ("H ", "H+1 ")
    emits_by_action = len(shapes["emission"]) > (2 if stationary else 3)
    layouts = {
        "start": "S",
        "transition": per_action + "A S S",
        "emission": per_action + "A S O" if emits_by_action else per_observation + "S O",
        "first_emission": "S O",
        "reward": per_observation + "O",
        "state_reward": per_action + "A S",
        "reward_noise": per_action + "A S",
        "reward_values": "R",
        "reward_probs": per_action + "A S R",
    }
    sizes: dict[str, int] = {}
    for name, layout in layouts.items():
        if name in shapes and (name, shapes[name]) != ("reward_noise", ()):
            _match(name, shapes[name], layout.split(), sizes, stationary)
    if "first_emission" in shapes and not emits_by_action:
        raise InputError("first_emission is for emissions by action; an [S, O] emission already covers o_0")
    return sizes, emits_by_action


def _match(
    name: str, shape: tuple[int, ...], axes: list[str], sizes: dict[str, int], stationary: bool
) -> None:
    """Compare a shape with the sizes known so far, and add those that it is the first to fix."""
    known = ", ".join(f"{axis} = {sizes[axis]}" for axis in dict.fromkeys(axes) if axis in sizes)
    agrees = len(shape) == len(axes) and all(
        size > 0 and sizes.setdefault(axis, size) == size for axis, size in zip(axes, shape, strict=True)
    )
    if not agrees:
        wanted = f"[{', '.join(axes)}]" + (f" with {known}" if known else "")
        has_step_axis = stationary and name != "start" and len(shape) == len(axes) + 1
        hint = "; tables for each step need stationary=False" if has_step_axis else ""
        raise InputError(f"{name} must have shape {wanted}, not {list(shape)}{hint}")
    if "H" in sizes:
        sizes["H+1"] = sizes["H"] + 1
