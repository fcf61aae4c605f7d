"""The morning's account: as text, as JSON and as a page."""

import json
import stat
import time
from contextlib import closing
from html.parser import HTMLParser

import pytest

from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run, ToolCall, Usage
from claude_cron.store.store import Store
from tests.rig.api import call, say

HOSTILE = '"></pre><script>alert(1)</script>\x1b]0;title\x07\x1b[2J\x9b'


def record(home, *runs):
    history = (store := Store(home.config / "cron")).history
    with closing(store.db), store.transaction():
        for run in runs:
            history.save(run)


def ago(hours, job="shop", outcome="ok", **fields):
    return Run(job=job, started_at=time.time() - hours * 3600, outcome=Outcome(outcome), **fields)


class Page(HTMLParser):
    def __init__(self, cron, *args):
        super().__init__()
        self.tags, self.text, self.path = [], "", cron.home.project / "page.html"
        assert cron("report", "--html", "page.html", *args).status == 0
        self.feed(self.path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def shapes(self, css_class):
        return [
            shape for tag, shape in self.tags if tag == "rect" and shape.get("class") == css_class
        ]


def test_real_run_is_accounted_for(cron, api):
    api.replies = [call("Bash", command="exit 3", description="d"), say("no plums\nat all")]
    run = cron.run("check", "--allowed-tools", "Bash", "--name", "shop")
    report = json.loads(cron("report", "--json").out)
    assert report["totals"]["tokens"] == run["tokens"] > 0
    assert report["totals"]["cost_usd"] == (run["cost_usd"] or 0)
    assert [(t["name"], t["calls"], t["errors"]) for t in report["tools"]] == [("Bash", 1, 1)]
    assert "    no plums\n    at all" in cron("report").out


def test_period_is_added_up(cron, home):
    tools = [ToolCall("Read", "a", 0, 1, "ok"), ToolCall("Bash", "make", 0, 9, "denied")]
    record(
        home,
        ago(20, answer="too old"),
        ago(13, duration_s=7200, answer="began before"),
        ago(12.9, outcome="skipped", reason="still going"),
        ago(9, outcome="failed", reason="no plums", usage=Usage(5, 5), cost_usd=1, tools=tools),
        ago(8, outcome="failed", reason="no plums", usage=Usage(20), cost_usd=2, tools=tools[:1]),
        ago(7, "digest", "missed", reason="asleep", repeats=4),
        ago(0, outcome="queued"),
    )
    report = json.loads(cron("report", "--json").out)
    totals = report["totals"]
    assert (totals["runs"], totals["tokens"], totals["cost_usd"]) == (3, 30, 3)
    assert totals["outcomes"] == {"ok": 1, "failed": 2, "missed": 4}
    assert [(each["reason"], each["times"]) for each in report["setbacks"]] == [
        ("asleep", 4),
        ("no plums", 2),
    ]
    assert [(t["name"], t["calls"], t["denied"], t["duration_s"]) for t in report["tools"]] == [
        ("Read", 2, 0, 2),
        ("Bash", 1, 1, 9),
    ]
    text = cron("report").out
    for part in "1 ok, 2 failed, 4 missed", "failed ×2", "$3.00 estimated", "began before", "make":
        assert part in text
    assert "too old" not in text
    assert "too old" in cron("report", "--since", "2001-01-01").out
    assert "shop" not in cron("report", "--job", "digest").out
    clock = time.strftime("%H:%M", time.gmtime(time.time() - 7.5 * 3600))
    home.env["TZ"] = "UTC"
    assert len(json.loads(cron("report", "--json", "--since", clock).out)["runs"]) == 1


def test_quiet_night_is_explained(cron):
    cron.job("shop", "true", every="1h")
    text = cron("report").out
    assert "No runs since" in text
    assert "The daemon is not running" in text
    assert "The daemon is not running" in Page(cron).text


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--since", "lately"], "write it like"),
        (["--since", "2999-01-01"], "still to come"),
        (["--html", "."], "is a directory"),
    ],
)
def test_bad_input(cron, args, complaint):
    done = cron("report", *args)
    assert done.status == 2
    assert complaint in done.err


def test_text_stays_text(cron, home):
    texts = dict.fromkeys(["reason", "answer", "summary"], HOSTILE)
    tools = [ToolCall(HOSTILE, HOSTILE, 0)]
    record(home, ago(1, HOSTILE, "failed", usage=Usage(1), tools=tools, **texts))
    page = Page(cron)
    assert "<script>alert(1)</script>" in page.text
    assert not [tag for tag, given in page.tags if tag == "script" or {"src", "href"} & {*given}]
    assert stat.S_IMODE(page.path.stat().st_mode) == 0o600
    home.env["NO_COLOR"] = "1"
    terminal = cron.terminal("report")  # a pipe would have click strip some of it
    terminal.wait()
    assert "alert(1)" in terminal.text
    for output in terminal.raw.decode(), page.path.read_text(), cron("report", "--json").out:
        assert not {"\x1b", "\x07", "\x9b"} & set(output)


def test_long_history_makes_a_small_page_that_hides_no_failure_or_peak(cron, home):
    runs = [ago(11 - n / 1000, usage=Usage(1000), answer="fine") for n in range(10_000)]
    runs[5000].outcome, runs[7001].usage = Outcome.FAILED, Usage(4000)
    record(home, *runs)
    page = Page(cron)
    assert page.path.stat().st_size < 200_000
    assert len(page.shapes("outcome failed")) == 1
    heights = [bar["height"] for bar in page.shapes(None)]
    assert (heights.count("100.0%"), heights.count("25.0%")) == (1, len(heights) - 1)
