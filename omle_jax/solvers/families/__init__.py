"""The classes of models that a search moves in, and what a user may assume of them."""
