"""One table of ordinary set-ups, each with its true verdict, for both drivers and every mode.

They run with Claude Code's non-essential traffic left on, as users have it. The stand-in is the
proxy for that, and lets none of it out.
"""

import pytest

from claude_cron.model.outcome import Cause
from tests.rig.api import say
from tests.rig.cases import CASES

WAYS = {
    "restart": ("restart",),
    "print": ("restart", "--driver", "print"),
    "clear": ("clear",),
    "compact": ("compact",),
}


def set_up(case, home, api):
    del home.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
    home.env |= {"CLAUDE_CODE_MAX_RETRIES": "0", "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"}
    home.write_settings(**case.settings)
    home.write_state(mcpServers=case.servers)
    for name, text in case.files.items():
        home.write(name, text, 0o755)
    if case.managed:
        home.manage(**case.managed)
    if case.on_plan:
        home.use_subscription()
    vars(api).update(case.stand_in)

    script = []

    def reply(request):
        if request.prompt == "subtask":
            return api.subagent
        is_retry = request.tool_results or "no visible output" in "".join(request.texts)
        if request.prompt == case.prompt and not is_retry:
            script[:] = case.replies
        return script.pop(0) if script else say("done")

    api.default = reply


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=pytest.mark.since(case.since))
        for name, case in CASES.items()
    ],
)
def test_verdict(cron, home, api, case, way):
    set_up(case, home, api)
    cause = Cause(case.cause)
    # After a run that finishes, the same process does the next, which is another path.
    runs = 2 if way in ("clear", "compact") and cause.outcome in ("ok", "denied") else 1
    loop = cron.loop(*WAYS[way], "0.1", case.prompt, *case.flags, "--max-runs", runs)
    if cause.outcome == "limited":  # which is not counted, so the loop waits for the reset
        loop.expect(lambda: "holding for" in loop.err)
        loop.stop()
    loop.wait()

    assert [(run["outcome"], run["cause"]) for run in loop.runs] == [(cause.outcome, cause)] * runs
    for run in loop.runs:
        warnings = [each for each in run["warnings"] if "Switched to" not in each]
        assert case.reason in run["reason"]
        assert [case.warning in each for each in warnings] == ([True] if case.warning else [])
        assert case.answer in (None, run["answer"])
    assert bool(api.requests) == case.asks_model
    assert not case.told or api.requests[-1].mentions(case.told)
