import pytest

from tests.soak.kills import SCENES, KillSoak
from tests.soak.soak import Soak


@pytest.mark.slow
def test_one_fault_of_each_kind(cron, api):
    # The interval is also the stall timeout, and a busy machine can take 15 s to start Claude.
    soak = Soak(cron, api, seed=1, interval=30)
    assert soak.run(faults=15, seconds=5) == []
    assert len(soak.faults.landed) == 15


@pytest.mark.parametrize("scene", SCENES)
def test_kills_at_some_of_the_git_commands(cron, scene):
    soak = KillSoak(cron, scene)
    assert soak.run(stride=9, moments=["after"]) == []
    assert soak.kills >= 2
