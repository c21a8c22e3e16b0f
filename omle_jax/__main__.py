import gc

from omle_jax.cli.app import app
from omle_jax.core.cache import keep_programs
from omle_jax.experiments.interrupts import INTERRUPTED, exit_at_once
from omle_jax.experiments.process import configure_jax


def main() -> None:
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and little garbage
    configure_jax()
    keep_programs()
    try:
        app(prog_name="omle-jax")
    except SystemExit as end:
        if end.code == INTERRUPTED:
            exit_at_once()
        raise
    finally:
        gc.freeze()  # or Python would spend over a second taking the programs apart as it exits


if __name__ == "__main__":
    main()
