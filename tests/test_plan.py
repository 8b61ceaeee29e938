"""Which run the planner makes next, after runs that went well or badly."""

import pytest

from conftest import run_core
from simulate import Ledger

MS = 1000000
MAIN, SIDE = 1, 2


def add_plain(ledger, *threads, look_ms=0):
    """Each thread is a list of stacks, one for each millisecond of a second."""
    events = [("sample", i * MS + MS // 2 + thread, 0, thread, "-", 0, stack)
              for thread, stacks in enumerate(threads) for i, stack in enumerate(stacks)]
    events += [("create", 0, 0, 0, thread, thread) for thread in range(1, len(threads))]
    ledger.add_run("traced", 1000000, [[f"r{stack}" for stack in look] for look in zip(*threads)],
                   events=events + [("quit", 1000 * MS, 0, 0)], look_us=1000 * look_ms)


def next_run(folder, runs, bare_ms=1000, control_ms=2000, look_ms=0, trials=0):
    ledger = Ledger("speedup", ["main_leg", "side_leg"], version=4)
    for threads in runs:
        add_plain(ledger, *threads, look_ms=look_ms)
    for _ in range(4):
        ledger.add_run("undisturbed", 1000 * bare_ms)
    ledger.add_slowed(control_ms)
    for _ in range(trials):
        ledger.add_slowed(control_ms / 2, ledger.add_trial("main_leg"), 1000)
    return run_core("report", ledger.save(folder),
                    "serial" if len(runs[0]) == 1 else "threaded").strip()


def split(main_ms):
    return [MAIN] * main_ms + [SIDE] * (1000 - main_ms)


@pytest.mark.parametrize("control_ms, trials, kind", [(2000, 1, "trial"), (1600, 0, "control"),
                                                      (2400, 0, "trial"), (2400, 1, "control")])
def test_a_control_that_went_astray_is_repeated_but_never_in_place_of_the_first_trial(
        control_ms, trials, kind, out):
    assert next_run(out, [(split(1000), split(0))] * 2, control_ms=control_ms,
                    trials=trials) == kind


@pytest.mark.parametrize("second_ms, kind", [(500, "trial"), (600, "traced")])
def test_two_runs_that_differ_get_a_third(second_ms, kind, out):
    assert next_run(out, [(split(500), split(0)), (split(second_ms), split(0))]) == kind


@pytest.mark.parametrize("bare_ms, look_ms, kind", [(1000, 0, "none"), (1400, 0, "traced"),
                                                    (750, 0, "traced"), (750, 250, "none")])
def test_a_serial_command_is_sampled_again_if_its_looks_do_not_explain_its_length(
        bare_ms, look_ms, kind, out):
    assert next_run(out, [(split(400),)], bare_ms, 2 * bare_ms, look_ms) == kind
