"""Sends one message to one target."""

import logging
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from claude_cron.model.job import Job
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.model.times import iso
from claude_cron.notify.environment import for_target
from claude_cron.notify.message import Message
from claude_cron.notify.targets import file_for, job_on_file
from claude_cron.system.files import open_private, write_atomically

TIMEOUT = 20
# healthchecks.io gives these answers, with status 200, to a ping that it ignores.
_NOT_COUNTED = {
    b"OK (not found)": "not found; check the URL",
    b"OK (rate limited)": "rate limited",
}


class DeliveryError(Exception):
    pass


def send(target: Target, message: Message, base: Path, inherited: dict[str, str]) -> None:
    """`inherited` is the environment of the process that ran the job, for a `run` target."""
    match target.kind:
        case TargetKind.RUN:
            job = job_on_file(base, message.run.job_key)
            _run(target, message, for_target(inherited, message.run, job, base))
        case TargetKind.FILE:
            _file(target, message, job_on_file(base, message.run.job_key))
        case TargetKind.WEBHOOK:
            _webhook(target, message)
        case TargetKind.HEARTBEAT:
            _ping(target, message)
        case _:
            _url(target, message)


def _url(target: Target, message: Message) -> None:
    import apprise

    from claude_cron.notify.fitting import fit

    logging.getLogger("apprise").disabled = True
    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    if not services.add(target.address):
        if not target.address.startswith(("http://", "https://")):
            raise DeliveryError("Apprise does not understand the URL")
        if (webhook := target._replace(kind=TargetKind.WEBHOOK)).wants(message.event):
            _webhook(webhook, message)
        return
    kinds = {
        NotifyEvent.RESULT: apprise.NotifyType.INFO,
        NotifyEvent.FAILURE: apprise.NotifyType.FAILURE,
        NotifyEvent.RECOVERY: apprise.NotifyType.SUCCESS,
    }
    kind, results = kinds.get(message.event, apprise.NotifyType.WARNING), []
    for service in services:  # an address can hold several URLs
        fitted, service.overflow_mode = fit(message, service, target.address)
        alone = apprise.Apprise(service)
        results.append(alone.notify(fitted.body, fitted.title, kind, apprise.NotifyFormat.TEXT))
    if not all(results):
        raise DeliveryError("the service did not take it")


def _webhook(target: Target, message: Message) -> None:
    headers = {"Content-Type": "application/json"} | dict(target.headers)
    _post(target.address, message.json_line, headers)


def _ping(target: Target, message: Message) -> None:
    """Ping as healthchecks.io expects. The answer is not sent along: it may be private."""
    path, mark, query = target.address.partition("?")
    suffix = {NotifyEvent.START: "/start", NotifyEvent.FAILURE: "/fail"}.get(message.event)
    url = f"{path.rstrip('/')}{suffix}{mark}{query}" if suffix else target.address
    _post(url, b"" if message.event is NotifyEvent.START else message.run.outcome.encode(), {})


def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    import requests

    try:
        # A redirect would take the headers elsewhere, and turn the POST into an empty GET.
        with requests.post(
            url, body, headers=headers, timeout=TIMEOUT, allow_redirects=False, stream=True
        ) as response:
            status, answer = response.status_code, b""
            with suppress(requests.RequestException):  # the status stands without it
                answer = next(response.iter_content(64), b"")
    except (requests.RequestException, ValueError) as error:  # their messages quote the URL
        raise DeliveryError(type(error).__name__) from None
    if not 200 <= status < 300:
        raise DeliveryError(f"HTTP {status}")
    if why := _NOT_COUNTED.get(answer.strip()):
        raise DeliveryError(f"not counted: {why}")


def _run(target: Target, message: Message, env: dict[str, str]) -> None:
    run = message.run
    with subprocess.Popen(
        ["/bin/sh", "-c", target.address],
        cwd=run.workdir if os.path.isdir(run.workdir) else Path.home(),
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            process.communicate(message.json_line, TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise DeliveryError("timed out") from None
    if process.returncode:
        raise DeliveryError(f"exit status {process.returncode}")


def _file(target: Target, message: Message, job: Job | None) -> None:
    path = file_for(run := message.run, target, job)
    if run.workdir and path.is_relative_to(run.workdir) and not os.path.isdir(run.workdir):
        raise DeliveryError(f"there is no folder {run.workdir}")  # made anew, it would pass for it
    heading = f"{message.title} ({iso(run.started_at)[:19].replace('T', ' ')})"
    content = {
        "json": message.json_line,
        "markdown": f"## {heading}\n\n{message.body}\n\n".encode(),
        "text": f"{heading}\n{message.body}\n\n".encode(),
    }[target.format]
    if target.append:
        with open(open_private(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            file.write(content)
    else:
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o600
        write_atomically(path.resolve(), content, mode)
