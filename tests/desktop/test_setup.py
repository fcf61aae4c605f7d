import json
import re


def test_the_skills_example_request_applies(desktop):
    desktop.add_registry("cowork", desktop.task("kiln-report"))
    example = re.search(r'\{"pending.*?\}\]\}', desktop("skill", "--print"), re.DOTALL)[0]
    desktop.queue_by_hand(*json.loads(example)["pending"])
    desktop("apply")
    assert (desktop.applied[0]["host"], desktop.tasks()["kiln-report"]["enabled"]) == (
        "STUDIO",
        False,
    )


def test_an_edited_skill_is_replaced_only_by_force(desktop):
    desktop("skill")
    desktop("skill")
    path = desktop.home / ".claude/skills/desktop-task-care/SKILL.md"
    path.write_text("mine")
    assert "--force" in desktop("skill", status=2)
    assert path.read_text() == "mine"
    desktop("skill", "--force")
    assert path.read_text() == (desktop.care / "GUIDE-STUDIO.md").read_text()
