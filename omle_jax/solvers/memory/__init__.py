"""Models whose state is what a few registers remember of the history, so that they are fitted by counting."""
