"""How many tasks a kernel makes of some episodes. The shapes alone say, so no sum depends on the threads."""

_MOST_SLICES = 16
_LEAST_OPERATIONS = 3 * 2**18  # of a slice
_OPERATIONS_PER_ENTRY = 200  # more, for each entry of the tables, which every slice lays out


def slices_for(episodes: int, operations: int, entries: int) -> int:
    """For episodes that take so many operations each."""
    worthwhile = episodes * operations // (_LEAST_OPERATIONS + _OPERATIONS_PER_ENTRY * entries)
    return max(1, min(_MOST_SLICES, episodes, worthwhile))
