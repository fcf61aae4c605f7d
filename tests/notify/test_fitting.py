"""A message is cut to what its service takes. Apprise's own plug-ins post to a loopback server."""

from urllib.parse import parse_qs

import pytest
from apprise import Apprise, OverflowMode
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.pushover import NotifyPushover
from apprise.plugins.telegram import NotifyTelegram

from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.notify.fitting import fit
from claude_cron.notify.message import about_run
from claude_cron.notify.send import send

NOTICE = "[shortened; see claude-cron logs 7]"
REASON = "the disk is full"
TELEGRAM = f"tgram://123456789:{'a' * 35}/1"
MATTERMOST = "mmost://HOST/token"
PUSHOVER = f"pover://{'u' * 30}@{'t' * 30}"
NTFY = "ntfy://HOST/topic?mode=private"
KODI = "kodi://HOST"
# Each service's URL, its limit, and the part of a request that counts toward that.
SERVICES = {
    "pushover": (PUSHOVER, 1024, lambda post: parse_qs(post.body.decode())["message"][0]),
    "discord": (f"discord://{'1' * 24}/{'t' * 64}", 2000, lambda post: post.json["content"]),
    "telegram": (TELEGRAM, 4096, lambda post: post.json["text"]),
    "telegram markdown": (f"{TELEGRAM}?format=markdown", 4096, lambda post: post.json["text"]),
    "mattermost": (MATTERMOST, 4000, lambda post: post.json["text"]),
    "rocket.chat": ("rocket://aaa/bbb@HOST/?mode=webhook", 1000, lambda post: post.json["text"]),
    "ntfy": (NTFY, 4095, lambda post: post.json["message"]),
}


@pytest.fixture
def deliver(web, tmp_path, monkeypatch):
    for plugin in NotifyDiscord, NotifyPushover, NotifyTelegram:
        monkeypatch.setattr(plugin, "notify_url", f"{web.url}/")
    for name in "http_proxy", "https_proxy":  # should a plug-in come to have another address
        monkeypatch.setenv(name, web.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def deliver(url, answer, reason=REASON, job="j"):
        run = Run(id=7, job=job, started_at=0, outcome=Outcome.FAILED, reason=reason, answer=answer)
        target = Target(TargetKind.URL, url.replace("HOST", web.host))
        send(target, about_run(run, NotifyEvent.FAILURE), tmp_path, {})
        return web.posts

    return deliver


@pytest.mark.parametrize("unit", ["word ", "ж😀", "<&*_>", "a\n"])
@pytest.mark.parametrize("service", SERVICES)
def test_long_message_fills_the_limit_and_keeps_its_reason(deliver, service, unit):
    url, limit, text_of = SERVICES[service]
    (post,) = deliver(url, unit * 3000)
    text = text_of(post)
    assert limit - 40 < len(text.encode() if service == "ntfy" else text) <= limit
    assert REASON in text
    assert text.replace("\\", "").endswith(NOTICE)


def test_message_that_fits_is_whole_though_it_is_longer_on_its_way(deliver):
    answer = "a b " * 950 + "end"  # Apprise has each space as &nbsp; for a while
    (post,) = deliver(TELEGRAM, answer)
    assert post.json["text"].endswith(answer)


def test_short_message_for_matrix_with_markdown_is_whole():
    url = "matrix://user:password@127.0.0.1/#room?format=markdown"
    message = about_run(Run(job="j", started_at=0, answer="all is well"), NotifyEvent.RESULT)
    assert fit(message, Apprise.instantiate(url), url) == (message, OverflowMode.UPSTREAM)


def test_service_with_no_known_limit_gets_it_all(deliver):
    (post,) = deliver("json://HOST", "x" * 100_000)
    assert post.json["message"] == f"{REASON}\n\n{'x' * 100_000}"


def test_limit_on_lines_leaves_room_for_the_notice(deliver):
    (post,) = deliver(KODI, "one\ntwo\nthree")
    assert post.json["params"]["message"].splitlines() == [f"{REASON}…", NOTICE]


def test_reason_that_is_too_long_by_itself_keeps_both_ends(deliver):
    (post,) = deliver(PUSHOVER, "answer", f"the script failed: {'x' * 2000} no space left")
    (text,) = parse_qs(post.body.decode())["message"]
    assert text.startswith("the script failed: x")
    assert text.endswith(f"x no space left\n{NOTICE}")


def test_limit_too_small_for_the_notice_still_lets_the_reason_through(deliver, monkeypatch):
    monkeypatch.setattr(NotifyPushover, "body_maxlen", 20)
    (post,) = deliver(PUSHOVER, "x" * 100)
    assert parse_qs(post.body.decode())["message"] == [f"{REASON}\n\nxx"]


def test_long_title_is_cut(deliver, monkeypatch):
    monkeypatch.setattr(NotifyPushover, "title_maxlen", 60)
    (post,) = deliver(PUSHOVER, "answer", job="j" * 100)
    assert parse_qs(post.body.decode())["title"] == ["j" * 59 + "…"]


def test_users_own_overflow_is_obeyed(deliver):
    texts = [post.json["text"] for post in deliver(f"{MATTERMOST}?overflow=split", "x" * 6000)]
    assert (len(texts) > 1, "".join(texts).count("x")) == (True, 6000)


@pytest.mark.parametrize("url", [f"{NTFY}&overflow=attach", f"{MATTERMOST}?overflow=upstream"])
def test_users_own_overflow_can_send_it_whole(deliver, url):
    (post,) = deliver(url, "x" * 6000)
    assert b"x" * 6000 in post.body


@pytest.mark.parametrize("mode", ["truncate", "attach"])  # this service takes no files
def test_overflow_that_would_lose_text_in_silence_gets_the_notice(deliver, mode):
    (post,) = deliver(f"{MATTERMOST}?overflow={mode}", "x" * 6000)
    assert post.json["text"].endswith(NOTICE)


def test_each_of_two_urls_in_one_target_has_its_own_limit(deliver):
    short, whole = deliver(f"{MATTERMOST}, json://HOST", "x" * 6000)
    assert short.json["text"].endswith(NOTICE)
    assert whole.json["message"].endswith("x" * 6000)
