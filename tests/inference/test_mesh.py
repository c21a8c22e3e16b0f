from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("on_a_mesh.py")


def distance(process):
    return float(process.communicate(timeout=400)[0].split()[-1])


def test_four_devices_give_one_device_s_results(started):
    assert distance(started(SCRIPT, 4, "Explicit")) < 1e-3


@pytest.mark.slow
def test_two_processes_give_one_device_s_results(started, coordinator):
    processes = [started(SCRIPT, 1, "Auto", coordinator, number) for number in range(2)]
    assert max(map(distance, processes)) < 1e-3
