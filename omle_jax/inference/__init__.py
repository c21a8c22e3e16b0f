"""The compiled forward and backward recursions."""
