"""Signs in a diff that tests have been weakened. They are flagged for review, and fail nothing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from claude_cron.model.changes import FileChange
from claude_cron.model.text import count, listed

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$|Tests?\.\w+$"
)
_RUNNER_SETTINGS = re.compile(
    r"(^|/)(\.?pytest\.(ini|toml)|conftest\.py|tox\.ini|setup\.cfg|pyproject\.toml|noxfile\.py"
    r"|\.coveragerc|package\.json|(jest|vitest|vite|playwright|karma)\.conf(ig)?\.\w+"
    r"|\.mocharc\.\w+|\.rspec|phpunit\.xml(\.dist)?|(GNUm|M|m)akefile|[jJ]ustfile|Rakefile"
    r"|pom\.xml|build\.gradle(\.kts)?|nextest\.toml)$"
)
_TEST = re.compile(
    r"\s*(?:(?:async )?def (test\w*)|func (Test\w+)|(?:public )?function (test\w+)"
    r"|(?:it|test)(?:\.\w+)?[( ]\s*['\"`]([^'\"`]+)"
    r"|(#\[(?:\w+::)?test\]|@Test\b|\[(?:Fact|Test)\]))"
)
_SKIP = re.compile(
    r"\bpytest\.(mark\.)?(skip|skipif|xfail|importorskip)\b|@(unittest\.)?(skip\w*|expectedFailure)\b"
    r"|\b(skipTest|SkipTest|markTestSkipped)\b|\b(it|test|describe)\.(skip|only|todo|failing)\b"
    r"|^\s*(xit|xtest|xdescribe|fdescribe)\b|\bt\.Skip(f|Now)?\(|#\[ignore|@(Disabled|Ignore)\b"
)


def review_flags(files: Sequence[FileChange], patch: str) -> list[str]:
    deleted = [file.path for file in files if file.kind == "D" and _TEST_FILE.search(file.path)]
    settings = [file.path for file in files if _RUNNER_SETTINGS.search(file.path)]
    gone = Counter(_tests(patch, "-")) - Counter(_tests(patch, "+"))
    skips = _skips(patch, "+") - _skips(patch, "-")
    flags = []
    if deleted:
        flags.append(f"deletes {listed(deleted)}")
    if gone:
        flags.append(f"removes {count(gone.total(), 'test')}: {listed(list(gone))}")
    if skips > 0:
        flags.append(f"adds {count(skips, 'mark')} that can skip tests")
    if settings:
        flags.append(f"changes {listed(settings)}, which can configure the tests")
    return flags


def _lines(patch: str, sign: str) -> Iterator[str]:
    return (line[1:500] for line in patch.split("\n") if line.startswith(sign))


def _tests(patch: str, sign: str) -> Iterator[str]:
    matches = map(_TEST.match, _lines(patch, sign))
    return (match[match.lastindex or 0] for match in matches if match)


def _skips(patch: str, sign: str) -> int:
    return sum(bool(_SKIP.search(line)) for line in _lines(patch, sign))
