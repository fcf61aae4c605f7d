"""The examples that we ship do run."""

import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from tests.rig.receivers import Web
from tests.rig.user import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_each_example(cron, api, home):
    shutil.copytree(EXAMPLES, home.config / "cron")
    (shop := home.path / "shop").mkdir()
    home.write_state(projects={str(shop): {"hasTrustDialogAccepted": True}})
    home.write("bin/kubectl", "#!/bin/sh\necho MinimumReplicasAvailable\n", 0o755)
    home.write("bin/pytest", "#!/bin/sh\n", 0o755)
    commit = (
        "git init -q && git -c user.name=a -c user.email=a commit -qm 'Add plums' --allow-empty"
    )
    subprocess.run(commit, shell=True, cwd=shop, env=home.env, check=True)
    checked = cron("validate")
    assert (checked.out, checked.err) == ("3 valid, 0 invalid\n", "")

    with closing(Web()) as web:
        home.write(".claude/cron/.env", f"DIGEST_URL={web.url}\n", 0o600)
        for example in sorted(EXAMPLES.iterdir()):
            assert cron.execute(example.stem)["outcome"] == "ok"
        assert eventually(lambda: web.posts)[0].json["job"] == "weekday-digest"
    assert 'is now "MinimumReplicasAvailable"' in api.prompts[0]
    assert "Add plums" in api.prompts[2]
    assert eventually(lambda: list(shop.glob("deploys/*.md")))


def test_no_example_sends_to_a_place_that_others_can_read():
    root = EXAMPLES.parent
    places = "README.md", "docs/*.md", "examples/*", "claude_cron/**/*.py", "claude_cron/**/*.md"
    text = "\n".join(path.read_text() for place in places for path in root.glob(place))
    assert not re.findall(r"\bntfys?://\w\S*", text)
    sent_to = re.findall(
        r"(?:webhook:|heartbeat:|--notify|--heartbeat) ['\"]?\w+://([\w.-]+)", text
    )
    assert {host.rpartition(".")[2] for host in sent_to} == {
        "example"
    }  # which cannot be registered
