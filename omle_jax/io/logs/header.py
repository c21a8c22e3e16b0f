"""Finding a log's header, and the role of each of its columns."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from difflib import get_close_matches

from omle_jax.core.errors import InputError
from omle_jax.io.logs.options import REQUIRED, ROLES, Options, folded, spelled

HEADER_ROWS = 30  # within which the header must lie
PART = "observation "  # with a number, the role of each column of the observation

COVARIATE = "covariate "  # likewise
_NUMBERED = re.compile(r"observation[ _.]?\d+")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
# A name with one of these words may be meant for the role.
_WORDS = {"action": {"action", "actions"}, "reward": {"reward", "rewards", "rew", "payoff", "payoffs"}}
_CHOICE = re.compile(
    r"\b(treat(ment|ed)?|trt|therapy|drug|medication|dose|dosage|intervention|choice|chosen|decision|arm"
    r"|move|command|maintenance|offer)s?\b|^(a|control|input)$"
)
_REMARK = re.compile(r"\b(note|comment|remark|date|time|timestamp|index|unnamed|age|done|truncated|next)s?\b")


def likeness(cells: Sequence[str], options: Options) -> tuple[int, int]:
    """A row's claim to be the header: the columns of a log that it names, and then its filled cells."""
    wanted = set(_wanted(cells, options).values())
    return len(wanted & {*map(folded, cells), *map(_bare, cells)}), sum(map(bool, cells))


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def find_columns(header: Sequence[str], options: Options, place: str) -> dict[str, int]:
    """The position in the header of each role that it has."""
    wanted, found = _wanted(header, options), {}
    spare = [name for name in header if folded(name) and folded(name) not in wanted.values()]
    for role, name in wanted.items():
        matching = [at for at, cell in enumerate(header) if folded(cell) == name]
        if not matching and role != "weight":  # with a unit, that is a body's
            matching = [at for at, cell in enumerate(header) if cell in spare and _bare(cell) == name]
        if len(matching) > 1:
            raise InputError(f"{place}: two columns are named '{name}'")
        if matching:
            found[role] = matching[0]
        elif role in (*REQUIRED, *options.renamed) or role.startswith((PART, COVARIATE)):
            raise _absent(role.split()[0], name, header, place)
    spare = [name for at, name in enumerate(header) if name in spare and at not in found.values()]
    for role in (role for role in wanted if role not in found):
        for name in (name for name in spare if _resembles(name, role)):
            raise is_it(role, name, place)
    if not any(role.startswith(PART) for role in found):
        raise InputError(
            f"{place}: the column 'observation' has another role; name the observation column too"
        )
    if spare and "action" in wanted and "action" not in found:
        _refuse_likely_actions(spare, "reward" in found, place)
        warnings.warn(
            f"{place} has no column 'action', so it is read as a hidden Markov model's log. Name one of"
            f" {', '.join(spare[:8])} with --action NAME, or action= in Python. If none is, say"
            " --action '', or action=None.",
            stacklevel=1,
        )
    return found


def is_it(role: str, name: str, place: str) -> InputError:
    return InputError(
        f"{place}: is '{name}' the {role} column? If so, say {spelled(role, name)}."
        f" If not, say {spelled(role, None)}."
    )


def _refuse_likely_actions(spare: Sequence[str], has_rewards: bool, place: str) -> None:
    """Rewards suggest that something was chosen, so beside them any column but a remark may be that."""
    named = [name for name in spare if _CHOICE.search(" ".join(words_of(name)))]
    others = [name for name in spare if has_rewards and not _REMARK.search(" ".join(words_of(name)))]
    if named or others:
        raise is_it("action", (named or others)[0], place)


def _wanted(header: Sequence[str], options: Options) -> dict[str, str]:
    names = list(map(folded, header))
    named = options.renamed["observation"]
    if len(named) == 1 and folded(named[0]) not in names:  # then commas part several names
        named = tuple(str(named[0]).split(","))
    parts = (*named, *options.labels, *options.numeric, *options.counts)
    if not parts and "observation" not in names:
        parts = tuple(filter(_NUMBERED.fullmatch, names))
    given = {role: name for role, name in options.renamed.items() if role != "observation"}
    given |= {f"{PART}{at}": name for at, name in enumerate(parts)}
    wanted = {role: folded(name) for role, name in given.items() if name is not None}
    defaults = {f"{PART}0" if role == "observation" else role: role for role in ROLES}
    # A column that was given to one role is not also another's by its name.
    unclaimed = {role: name for role, name in defaults.items() if name not in wanted.values()}
    facts = {f"{COVARIATE}{at}": folded(name) for at, name in enumerate(options.covariates)}
    unclaimed = {
        role: name for role, name in unclaimed.items() if name in REQUIRED or name not in facts.values()
    }
    return {role: name for role, name in unclaimed.items() if role not in given} | wanted | facts


def _bare(name: str) -> str:
    """Without its unit."""
    return _UNIT.sub("", folded(unicodedata.normalize("NFKC", name)))


def _resembles(name: str, role: str) -> bool:
    is_misspelt = bool(get_close_matches(role, [folded(name)], 1, 0.8)) or folded(name) == role[:3]
    return is_misspelt or not _WORDS.get(role, set()).isdisjoint(words_of(name))


def _absent(role: str, name: str, header: Sequence[str], place: str) -> InputError:
    listed = ", ".join(f"{column:.40}" for column in header[:20])
    how = f"--{role} NAME, or {role}= in Python"
    if role == "covariate":
        how = "--covariates NAME,NAME, or covariates= in Python"
    elif role == "observation":
        how += "; for columns of measurements or counts, --numeric or --counts"
    elif role in REQUIRED:
        how += f". If the log has none, say {spelled(role, None)}"
    return InputError(f"{place}: there is no column '{name}' among {listed}. Name it with {how}.")
