import re
from pathlib import Path

from claude_cron.model.outcome import Cause

MANUAL = (Path(__file__).parents[2] / "docs/outcomes.md").read_text()


def test_manual_lists_each_cause_under_its_outcome():
    listed = re.findall(r"(?m)^\| `(\w+)` \| `(\w+)` \|", MANUAL.partition("## Causes")[2])
    assert listed == [(cause.outcome, cause) for cause in Cause]
