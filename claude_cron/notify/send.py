"""One message to one target."""

import json
import logging
import os
import signal
import subprocess
from pathlib import Path

from claude_cron.model.job import Job
from claude_cron.model.run import Run
from claude_cron.model.target import Target, TargetKind
from claude_cron.model.text import one_line, printable
from claude_cron.model.times import iso
from claude_cron.notify.environment import for_target
from claude_cron.notify.targets import file_for
from claude_cron.store.job_files import JobFiles
from claude_cron.system.files import open_private, write_atomically

TIMEOUT = 20


class DeliveryError(Exception):
    pass


def send(target: Target, event: str, run: Run, base: Path, inherited: dict[str, str]) -> None:
    """`inherited` is the environment of the process that ran the job, for a `run` target."""
    if target.kind is TargetKind.RUN:
        _run(target, event, run, for_target(inherited, run, _job_of(run, base), base))
    elif target.kind is TargetKind.FILE:
        _file(target, event, run, _job_of(run, base))
    else:
        {"url": _url, "webhook": _webhook, "heartbeat": _ping}[target.kind](target, event, run)


def _job_of(run: Run, base: Path) -> Job | None:
    file = None if run.from_flags else JobFiles(base).read(run.job)
    return file.job if file else None


def _title(event: str, run: Run) -> str:
    return one_line(f"{run.job}: {'recovered' if event == 'recovery' else run.outcome}")


def _body(event: str, run: Run) -> str:
    warnings = "\n".join(f"Warning: {warning}" for warning in run.warnings)
    if event in ("result", "recovery"):
        parts = [warnings, run.answer or run.summary or run.reason]
    else:
        parts = [run.reason, run.halt_message, warnings, run.answer]
    return printable("\n\n".join(filter(None, parts)))


def _json(event: str, run: Run) -> bytes:
    return json.dumps(run.as_json() | {"event": event}).encode() + b"\n"


def _url(target: Target, event: str, run: Run) -> None:
    import apprise

    logging.getLogger("apprise").disabled = True
    service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    if not service.add(target.address):
        if target.address.startswith(("http://", "https://")):
            return _webhook(target, event, run)
        raise DeliveryError("Apprise does not understand the URL")
    kinds = {"failure": apprise.NotifyType.FAILURE, "recovery": apprise.NotifyType.SUCCESS}
    kind = apprise.NotifyType.INFO if event == "result" else apprise.NotifyType.WARNING
    if not service.notify(
        _body(event, run),
        _title(event, run),
        notify_type=kinds.get(event, kind),
        body_format=apprise.NotifyFormat.TEXT,
    ):
        raise DeliveryError("the service did not take it")
    return None


def _webhook(target: Target, event: str, run: Run) -> None:
    _post(
        target.address,
        _json(event, run),
        {"Content-Type": "application/json"} | dict(target.headers),
    )


def _ping(target: Target, event: str, run: Run) -> None:
    """As healthchecks.io expects. The answer is not sent along: it may be private."""
    path, mark, query = target.address.partition("?")
    suffix = {"start": "/start", "failure": "/fail"}.get(event)
    url = f"{path.rstrip('/')}{suffix}{mark}{query}" if suffix else target.address
    _post(url, b"" if event == "start" else run.outcome.encode(), {})


def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    import requests

    try:
        # A redirect would take the headers elsewhere, and turn the POST into an empty GET.
        with requests.post(
            url, body, headers=headers, timeout=TIMEOUT, allow_redirects=False, stream=True
        ) as response:
            status = response.status_code
    except (requests.RequestException, ValueError) as error:  # their messages quote the URL
        raise DeliveryError(type(error).__name__) from None
    if not 200 <= status < 300:
        raise DeliveryError(f"HTTP {status}")


def _run(target: Target, event: str, run: Run, env: dict[str, str]) -> None:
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
            process.communicate(_json(event, run), TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise DeliveryError("timed out") from None
    if process.returncode:
        raise DeliveryError(f"exit status {process.returncode}")


def _file(target: Target, event: str, run: Run, job: Job | None) -> None:
    path = file_for(run, target, job)
    if run.workdir and path.is_relative_to(run.workdir) and not os.path.isdir(run.workdir):
        raise DeliveryError(f"there is no folder {run.workdir}")  # made anew, it would pass for it
    heading = f"{_title(event, run)} ({iso(run.started_at)[:19].replace('T', ' ')})"
    content = {
        "json": _json(event, run),
        "markdown": f"## {heading}\n\n{_body(event, run)}\n\n".encode(),
        "text": f"{heading}\n{_body(event, run)}\n\n".encode(),
    }[target.format]
    if target.append:
        with open(open_private(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            file.write(content)
    else:
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o600
        write_atomically(path.resolve(), content, mode)
