"""The innermost loops in C, which a CPU runs many times as fast as XLA's loops over small arrays."""
