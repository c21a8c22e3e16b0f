"""The models that the data still allow, and the range of a function over them."""
