"""A loop's identity, and the job file that it becomes."""

from datetime import datetime

import pytest

from claude_cron.model.loop import LoopSpec, nearest_folder
from claude_cron.model.loop_to_job import job_fields

SPEC = LoopSpec("restart", "/srv", "review the latest commit for security", {"every": "1h"})
EVENING = datetime(2027, 1, 4, 21, 15, 40).timestamp()


@pytest.mark.parametrize(
    "change", [{"workdir": "/opt"}, {"command": "clear"}, {"prompt": f"{SPEC.prompt} and docs"}]
)
def test_folder_mode_and_whole_prompt_tell_loops_apart(change):
    assert SPEC._replace(**change).id != SPEC.id


def test_flags_do_not_change_a_loops_identity_or_its_shown_name():
    assert SPEC._replace(options={"every": "5m", "model": "opus"}).id == SPEC.id
    assert SPEC.job().name == "restart:review-the-latest-commit"


def test_name_or_prompt_file_stands_for_the_prompt():
    for spec in SPEC._replace(options={"name": "a"}), SPEC._replace(prompt_file="/srv/p.md"):
        assert spec._replace(prompt="other").id == spec.id
        assert spec._replace(workdir="/opt").id != spec.id


def test_nearest_folder_is_the_current_one_or_the_closest_above():
    folders = ["/srv", "/srv/shop", "/srv/shop2"]
    assert nearest_folder(folders, "/srv/shop/src") == "/srv/shop"
    assert nearest_folder(folders, "/opt") is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"until": "06:30"}, {"window": "21:15-06:30"}),
        ({"until": "06:30", "window": "22:00-08:00"}, {"window": "22:00-06:30"}),
        ({"until": "9am", "window": "22:00-08:00"}, {"window": "22:00-08:00"}),
        ({"until": "21:15"}, {"window": "21:16-21:15"}),
        ({"until": "8h"}, {"until": "8h"}),
        ({"until": "2027-02-01 06:30"}, {"until": "2027-02-01 06:30"}),
        ({"until": "2027-01-05 06:30"}, {}),
    ],
)
def test_what_until_becomes_in_a_job(options, expected):
    spec = SPEC._replace(options=SPEC.options | options)
    fields, _ = job_fields(spec, EVENING, now=EVENING + 86400)
    assert {key: fields[key] for key in ("until", "window") if key in fields} == expected
