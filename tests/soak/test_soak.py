import pytest

from tests.soak.soak import Soak


@pytest.mark.slow
def test_one_fault_of_each_kind(cron, api):
    # The interval is also the stall timeout, and a busy machine can take 15 s to start Claude.
    soak = Soak(cron, api, seed=1, interval=30)
    assert soak.run(faults=15, seconds=5) == []
    assert len(soak.faults.landed) == 15
