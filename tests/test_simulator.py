"""The real planner and analysis on made-up programs of 2 to 64 cores, whose truth is exact."""

import pytest

from simulator import judge


@pytest.mark.parametrize("options, least_held", [([], 0.85), (["--no-trace"], 0.9)])
def test_intervals_hold_and_verdicts_are_right(options, least_held):
    """These are too few seeds to tell 95 % from a little less. The laws are checked too."""
    rows = judge(range(33), options, checks_laws=True)
    assert len(rows) > 100 and sum(row.holds for row in rows) >= least_held * len(rows)
    assert not [row for row in rows if row.is_wrong]
    assert all(row.cost <= (7 if row.shape == "serial" else 18) for row in rows)
    assert options or sum(row.error for row in rows) < 1.2 * len(rows)


def test_trials_find_that_a_pools_tasks_move():
    counters = range(1, 45, 11)
    moving, staying = (sum(row.error for row in judge(counters, options))
                       for options in ([], ["--trials", "0"]))
    assert 2 * moving < staying
