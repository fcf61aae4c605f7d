"""Completion, in a real bash."""

from tests.rig.home import CLAUDE_CRON
from tests.rig.user import OnTerminal


def test_bash_completes_commands_options_and_jobs(cron, home):
    cron.job("digest", "true")
    cron.job("odd; $(name)", "true")
    home.write(".claude/cron/README.md", "No job.")
    home.write("other/elsewhere.md", "---\ntype: shell\n---\ntrue\n")
    (home.bin / "claude-cron").symlink_to(CLAUDE_CRON)
    startup = home.write("bashrc", 'eval "$(claude-cron completion bash)"; PS1="ready> "\n')
    bash = OnTerminal(["/bin/bash", "--rcfile", str(startup)], home)
    bash.expect("ready>")
    for typed, completed in [
        ("doc\td\t", "doctor digest"),
        ("exec o\t", "exec 'odd; $(name)'"),
        ("pause -b ~/other \t", "pause -b ~/other elsewhere"),
        ("report --jo\td\t", "report --job digest"),
        ("run --driver p\t", "run --driver print"),
        ("logs --job R\t.", "logs --job R."),
        ("nonsense \t.", "nonsense ."),
    ]:
        bash.send(f"\x15claude-cron {typed}")
        bash.expect(f"ready> claude-cron {completed}")
