"""The scaled recursion as a kernel in C, which a CPU runs several times as fast as XLA's loops."""
