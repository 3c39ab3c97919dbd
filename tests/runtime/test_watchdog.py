import re
import sys

import pytest

from toolkit.runtime.watchdog import Pulse, blame

from support.tiny import main_command, write_config
from support.training import FAULTY, as_flags, bare_ranks, train


def test_the_rank_that_is_not_waiting_is_blamed():
    pulses = [Pulse(0, 4, True, "here", 10), Pulse(1, 4, False, "there", 10), Pulse(2, 3, True, "here", 10)]
    assert blame(pulses, now=10) == "rank 1 has stalled at there"


def test_without_a_visible_wait_the_rank_that_is_behind_is_blamed():
    assert blame([Pulse(0, 9, False, "here", 10), Pulse(1, 4, False, "there", 10)], now=10).startswith("rank 1 ")


def test_a_silent_rank_is_blamed_first():
    assert blame([Pulse(0, 1, False, "", 60), Pulse(1, 4, True, "", 10)], now=60) == "rank 1 does not answer"


@pytest.mark.skipif(sys.platform != "linux", reason="Paddle has collectives only on Linux")
@pytest.mark.parametrize(
    ("action", "culprit", "status", "message"),
    [
        ("stall", 1, 1, "rank 1 has stalled at "),
        ("die", 0, 1, "rank 0 died"),
        pytest.param("stall", 0, 1, "faults.py", marks=pytest.mark.slow),
        pytest.param("die", 1, 1, "rank 1 died", marks=pytest.mark.slow),
        pytest.param("freeze", 0, 1, "rank 0 does not answer", marks=pytest.mark.slow),
        pytest.param("freeze", 1, 1, "rank 1 does not answer", marks=pytest.mark.slow),
        pytest.param("refuse", 1, 2, "Rank 1 failed: clip.mp4 is cursed", marks=pytest.mark.slow),
        pytest.param("refuse", 0, 1, "Rank 0 failed", marks=pytest.mark.slow),
    ],
)
def test_the_other_rank_ends_and_names_the_culprit(tmp_path, action, culprit, status, message):
    command = main_command("-c", write_config(tmp_path), *as_flags([*FAULTY, "PARALLEL.step_timeout=6"]))
    with bare_ranks(2, command, FAULT=f"{action} {culprit} 2") as processes:
        witness = processes[1 - culprit]
        _, log = witness.communicate(timeout=300)
        assert (witness.returncode, log.count(message)) == (status, 1), log
        assert "Traceback" not in log
        if action != "freeze":
            assert processes[culprit].wait(timeout=30) != 0


@pytest.mark.slow
def test_a_test_keeps_to_the_timeout_that_its_error_names(tmp_path):
    train(config := write_config(tmp_path), tmp_path / "out", *FAULTY, "epochs=1")
    settings = [*FAULTY, "PARALLEL.step_timeout=6", "PARALLEL.first_step_timeout=7", "compile_test=false"]
    command = main_command("-c", config, "--test", "-w", tmp_path / "out", *as_flags(settings))
    with bare_ranks(2, command, FAULT="stall_in_validation 1 1") as processes:
        _, log = processes[0].communicate(timeout=120)
    assert processes[0].returncode == 1 and re.search("no step has finished in [67] seconds", log), log
