"""Claude Code's permission rules: whether one covers a call, and the narrowest that would.

This only explains a refusal afterwards. Claude Code alone decides what is allowed.
"""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from claude_cron.claude.tools import EDITORS, READERS, path_of, split_shell

_PROTECTED = re.compile(
    r"(^|/)\.(git|config/git|vscode|idea|husky|cargo|devcontainer|yarn|mvn|claude(?!/worktrees/)"
    r"|gitconfig|gitmodules|bash\w+|z(sh\w+|profile|login|logout)|profile|envrc|npmrc|yarnrc"
    r"|ripgreprc|pre-commit-config\.yaml|mcp\.json|claude\.json)(/|$)"
)
_WRITER = re.compile(r"(cp|ln|mkdir|mv|rm|rmdir|sed -i\S*|tee|touch) ")
# A `*` in a rule matches anything, so `rm *` cannot be allowed alone. The rest varies by the run.
_NOT_EXACT = re.compile(r"[*$`\n]|<<")


def covers(rule: str, tool: str, given: dict[str, Any], workdir: str) -> bool:
    name, _, specifier = rule.removesuffix(")").partition("(")
    family = "Edit" if tool in EDITORS else "Read" if tool in READERS else tool
    if not (name == family or fnmatchcase(tool, name) or tool.startswith(f"{name}__")):
        return False
    if specifier in ("", "*"):
        return True
    if tool == "Bash":
        pattern = re.sub(r"[ :]\*$", "*", specifier).replace("[", "[[]")
        commands = split_shell(str(given.get("command"))).commands
        return any(fnmatchcase(command, pattern) for command in commands)
    if tool in (*EDITORS, *READERS):
        return _covers_path(specifier, _absolute(path_of(given), workdir), workdir)
    return f"{tool}({specifier})" in narrowest(tool, given, workdir)


def narrowest(tool: str, given: dict[str, Any], workdir: str) -> list[str]:
    """The rules that allow this call and as little else as can be. Empty if there are none."""
    if tool == "Bash":
        command = str(given.get("command")).strip()
        if _NOT_EXACT.search(command) or len(command) > 200:
            return []
        line = split_shell(command)
        files = [_path_rule("Edit", path, workdir) for path in line.written]
        return list(dict.fromkeys([f"Bash({each})" for each in line.commands] + files))
    if tool in (*EDITORS, *READERS) and path_of(given):
        return [_path_rule("Edit" if tool in EDITORS else "Read", path_of(given), workdir)]
    if tool == "WebFetch" and (host := re.match(r"https?://([\w.-]+)", str(given.get("url")))):
        return [f"WebFetch(domain:{host[1]})"]
    if tool == "Skill" and "skill" in given:
        return [f"Skill({given['skill']})"]
    return [tool]


def writes_protected_path(tool: str, given: dict[str, Any]) -> bool:
    """Claude Code asks before any write to these, whatever the allow rules say."""
    if tool == "Bash":
        line = split_shell(str(given.get("command")))
        operands = [word for each in line.commands if _WRITER.match(each) for word in each.split()]
        return any(_PROTECTED.search(path.strip("'\"")) for path in line.written + operands)
    return tool in EDITORS and bool(_PROTECTED.search(path_of(given)))


def _absolute(path: str, workdir: str) -> Path:
    return Path(os.path.normpath(os.path.join(workdir, os.path.expanduser(path))))


def _path_rule(tool: str, given_path: str, workdir: str) -> str:
    path = _absolute(given_path, workdir)
    text = f"./{path.relative_to(workdir)}" if path.is_relative_to(workdir) else f"/{path}"
    text = re.sub(r"[*?\[\]()]", "?", text)  # these have a meaning in a rule
    return f"{tool}({text}/**)" if os.path.isdir(path) else f"{tool}({text})"


def _covers_path(pattern: str, path: Path, workdir: str) -> bool:
    if pattern.startswith("//"):
        pattern = pattern[1:]
    elif pattern.startswith(("~/", "./", "/")):
        pattern = str(_absolute(pattern.lstrip("/"), workdir))
    else:
        pattern = f"*/{pattern}"
    pattern = pattern.replace("**/", "*")
    return fnmatchcase(str(path), pattern) or fnmatchcase(str(path), f"{pattern}/*")
