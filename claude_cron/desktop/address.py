"""Which machine, store and account a request is for, or a recorded change was made in."""

import os
import platform
from typing import Any

from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.registry import COWORK, STORES, Registry


def this_host() -> str:
    return os.environ.get("COMPUTERNAME", "").strip() or platform.node().partition(".")[0]


def address_of(registry: Registry) -> Json:
    """For a record. A file outside the app's folders has no account, so its path stands in."""
    path = {} if registry.account else {"registry": str(registry.path.resolve())}
    return {"host": this_host(), "store": registry.store, "account": registry.account} | path


def why_elsewhere(raw: Any, registry: Registry) -> str:
    """Why a request is not for this registry. Empty if it may be."""
    host, store, account = (text_of(raw, key).strip() for key in ("host", "store", "account"))
    if host and host.lower() != this_host().lower():
        return f"it is for the machine {host}, and this is {this_host() or 'one with no name'}"
    if store in STORES and store != registry.store:
        return f"it is for the {store} store, and this is {registry.store}"
    if account and registry.account and account != registry.account:
        return f"it is for the account {account}"
    return ""


def was_made_in(record: Json, registry: Registry) -> bool:
    """A record that names no store is Automizer's, which knows only Cowork."""
    return (
        (record.get("store") or COWORK) == registry.store
        and text_of(record, "registry") in ("", str(registry.path.resolve()))
        and not why_elsewhere(record, registry)
    )
