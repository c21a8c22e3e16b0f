import gc

from omle_jax.cli.app import app
from omle_jax.experiments.process import configure_jax


def main() -> None:
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and little garbage
    configure_jax()
    app(prog_name="omle-jax")


if __name__ == "__main__":
    main()
