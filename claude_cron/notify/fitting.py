"""Fits a message to the limits that Apprise knows of its service.

Left to itself, Apprise sends a long text whole, which many services refuse, or cuts it unmarked.
"""

import re
from bisect import bisect_left

from apprise import Apprise, NotifyBase, NotifyFormat, OverflowMode
from apprise.exception import AppriseImproperlyConfigured

from claude_cron.model.text import one_line
from claude_cron.notify.message import Message


def fit(message: Message, service: NotifyBase, url: str) -> tuple[Message, OverflowMode]:
    """What to send, and the overflow mode to send it in."""
    if _is_users_choice(service, url) or not _has_known_limit(service):
        return message, service.overflow_mode
    if service.title_maxlen > 0:
        message = message._replace(title=one_line(message.title, service.title_maxlen))
    if _fits(message, service):
        return message, OverflowMode.UPSTREAM

    # Escapes and bytes make a text longer by no fixed amount, so the length is searched for.
    lengths = range(1, min(len(message.body), service.body_maxlen))
    end = bisect_left(lengths, True, key=lambda kept: not _fits(message.shortened(kept), service))
    if end == 0:  # there is no room for the notice, and the reason matters more
        return message, OverflowMode.TRUNCATE
    return message.shortened(lengths[end - 1]), OverflowMode.UPSTREAM


def _is_users_choice(service: NotifyBase, url: str) -> bool:
    """Whether the URL names an overflow mode that passes the whole text on."""
    if not re.search(r"[?&;]overflow=", url, re.IGNORECASE):
        return False
    if service.overflow_mode is OverflowMode.ATTACH:
        return bool(service.attachment_support)
    return service.overflow_mode is not OverflowMode.TRUNCATE


def _has_known_limit(service: NotifyBase) -> bool:
    """Mail, for one, only inherits Apprise's default length, and takes far more."""
    return service.body_max_line_count > 0 or service.body_maxlen not in (0, NotifyBase.body_maxlen)


def _fits(message: Message, service: NotifyBase) -> bool:
    """Have Apprise prepare the message, and send nothing. It has no public call for that.

    Only ATTACH measures the final text, with its title, lines, bytes and escapes.
    """
    # Apprise misjudges a short text for Matrix with Markdown. No escaping lengthens one tenfold.
    is_short = 10 * len(message.title + message.body) < service.body_maxlen
    if is_short and not service.body_max_line_count:
        return True
    ((_, converted),) = Apprise(service)._create_notify_gen(  # type: ignore[no-untyped-call]
        message.body, message.title, body_format=NotifyFormat.TEXT
    )
    calls = service._build_send_calls(**converted, overflow=OverflowMode.ATTACH)
    try:
        return not any(call["attach"] for call in calls)
    except AppriseImproperlyConfigured:  # too long, for a service that takes no files
        return False
