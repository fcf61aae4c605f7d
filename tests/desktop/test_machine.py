"""A machine stays the same one when its host name changes."""

import pytest

from claude_cron.desktop.journal import MergeJournal
from claude_cron.system.operating_system import SYSTEM


@pytest.fixture
def become(desktop, monkeypatch):
    monkeypatch.delenv("COMPUTERNAME")

    def become(name, machine_id=b"ours"):
        monkeypatch.setattr("platform.node", lambda: name)
        monkeypatch.setattr(SYSTEM, "machine_id", lambda: machine_id)

    return become


def test_a_request_and_its_rollback_outlast_a_change_of_network(desktop, become):
    become("wheel.local")
    desktop("set", "kiln", "--disabled")
    become("dhcp-7.example.org")
    desktop("set", "kiln", "--disabled")
    assert len(desktop.pending) == 1
    desktop("apply")
    assert desktop.tasks()["kiln"]["enabled"] is False
    become("guest-12")
    desktop("rollback", "kiln")
    assert (desktop.tasks()["kiln"]["enabled"], desktop.pending) == (True, [])


def test_another_machine_that_is_given_the_same_name_leaves_the_request(desktop, become):
    become("dhcp-7")
    desktop("set", "kiln", "--disabled")
    become("dhcp-7", b"theirs")
    assert "another machine" in desktop("status")
    desktop("apply")
    assert (desktop.tasks()["kiln"]["enabled"], len(desktop.pending)) == (True, 1)


@pytest.mark.parametrize(("host", "is_ours"), [("WHEEL", True), ("dhcp-7", True), ("other", False)])
def test_a_request_with_only_a_name_goes_by_each_that_we_have_had(desktop, become, host, is_ours):
    become("wheel.local")
    desktop("status")
    become("dhcp-7")
    desktop.queue_by_hand({"taskId": "kiln", "fields": {"enabled": False}, "host": host})
    desktop("apply")
    assert desktop.tasks()["kiln"]["enabled"] is not is_ours


@pytest.mark.parametrize("machine_id", [b"ours", b""], ids=["by its id", "by name, as in 0.1.0"])
def test_an_unfinished_merge_is_found_under_a_new_name(become, tmp_path, machine_id):
    def journal():
        return MergeJournal(tmp_path, tmp_path / "registry.json")

    become("wheel", machine_id)
    journal().open([], None)
    become("wheel")
    assert journal().is_open
    become("dhcp-7")
    assert journal().is_open
    become("laptop", b"theirs")
    assert not journal().is_open
