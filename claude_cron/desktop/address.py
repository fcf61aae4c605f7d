"""Which machine, store and account a request is for, and so which registry it goes to."""

from typing import Any

from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.machine import this_machine
from claude_cron.desktop.registry import STORES, Registry, TaskStore
from claude_cron.desktop.request import is_creation
from claude_cron.model.errors import UserError


def address_of(registry: Registry) -> Json:
    """The keys that name a registry in a record. One with no account is named by its path."""
    path = {} if registry.account else {"registry": str(registry.path.resolve())}
    return this_machine().address | {"store": registry.store, "account": registry.account} | path


def why_elsewhere(raw: Any, registry: Registry) -> str:
    """Why a request is not for this registry, or "" if it may be."""
    host, store, account = (text_of(raw, key).strip() for key in ("host", "store", "account"))
    if not (machine := this_machine()).answers_to(host, text_of(raw, "machine")):
        if host.lower() in ("", machine.name.lower()):
            return "it is for another machine"
        return f"it is for the machine {host}, and this is {machine.name or 'one with no name'}"
    if store in STORES and store != registry.store:
        return f"it is for the {store} store, and this is {registry.store}"
    if account and registry.account and account != registry.account:
        return f"it is for the account {account}"
    return ""


def was_made_in(record: Json, registry: Registry) -> bool:
    """A record that names no store is Automizer's, which knows only Cowork."""
    return (
        (record.get("store") or TaskStore.COWORK) == registry.store
        and text_of(record, "registry") in ("", str(registry.path.resolve()))
        and not why_elsewhere(record, registry)
    )


def route(requests: list[Any], registries: list[Registry]) -> list[Registry | None]:
    """For each request, the first registry that it may be for, preferring one with its task."""
    names = {registry: _task_names(registry) for registry in registries}
    destinations = []
    for raw in requests:
        task = text_of(raw, "taskId")
        possible = [registry for registry in registries if not why_elsewhere(raw, registry)]
        if not is_creation(raw):
            having = [r for r in possible if (known := names[r]) is None or task in known]
            possible = having or possible
        elif possible and (known := names[possible[0]]) is not None:
            known.add(task)
        destinations.append(possible[0] if possible else None)
    return destinations


def _task_names(registry: Registry) -> set[str] | None:
    """None if the registry cannot be read, and so may have any task."""
    try:
        return set(registry.tasks())
    except UserError, OSError:
        return None
