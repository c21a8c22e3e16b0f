import signal
import sys

import pytest

from omle_jax.experiments.interrupts import INTERRUPTED, stopping_on_ctrl_c
from omle_jax.planning.budget import Budget

# Like a compilation, the key's derivation is one call that Python cannot leave. It would take minutes.
BUSY = """
import hashlib, os, signal, threading
from omle_jax.experiments.interrupts import stopping_on_ctrl_c
signal.signal(signal.SIGINT, signal.default_int_handler)
with stopping_on_ctrl_c(lambda: print("tidied")):
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_ends_a_process_that_is_outside_python(started):
    process = started("-c", BUSY)
    assert process.communicate(timeout=60)[0] == b"tidied\n"
    assert process.returncode == INTERRUPTED


def test_a_planner_does_not_take_ctrl_c_for_the_end_of_its_search():
    with pytest.raises(KeyboardInterrupt), stopping_on_ctrl_c(pytest.fail), Budget().ended_by_ctrl_c():
        signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
