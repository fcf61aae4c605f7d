"""Names that differ in case or Unicode form are one name only where the folder takes them so."""

import os
from unicodedata import normalize

import pytest

from claude_cron.claude.user_hooks import is_out_of_reach
from claude_cron.model.folding import EXACT, LOOSEST, Folding
from claude_cron.model.globs import Globs
from claude_cron.model.hook_filter import HookFilter
from claude_cron.model.job import Job
from claude_cron.system.spelling import folding_at, real_path, spellings

CAFE, DECOMPOSED = (normalize(form, "café") for form in ("NFC", "NFD"))
KINDS = [EXACT, Folding(case=True), Folding(form=True), LOOSEST]


@pytest.fixture(params=KINDS, ids=str)
def folding(request, tmp_path, monkeypatch):
    """Has the test's folder overlook that much. Mounting such a disk would take root."""
    if folding_at(str(tmp_path / DECOMPOSED)) != EXACT and request.param != LOOSEST:
        pytest.skip("the temporary folder takes more names as one than that")
    lstat, listdir, key = os.lstat, os.listdir, request.param.key

    def stored(path):
        if not str(path).startswith(f"{tmp_path}/"):
            return path
        folder, name = os.path.split(str(path).rstrip("/"))
        listed = listdir(folder := stored(folder))
        return os.path.join(folder, next((n for n in listed if key(n) == key(name)), name))

    (tmp_path / DECOMPOSED / "Build").mkdir(parents=True)
    for name in "README.MD", f"{DECOMPOSED}.txt", "Build/a.txt":
        (tmp_path / DECOMPOSED / name).touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", lambda path: lstat(stored(path)))
        patch.setattr(os, "listdir", lambda path: listdir(stored(path)))
        yield request.param


@pytest.mark.parametrize(
    ("globs", "name", "is_match"),
    [
        (["**/*.md"], "README.MD", lambda folding: folding.case),
        (["**/*.md"], "DELETED.MD", lambda folding: folding.case),
        ([f"{DECOMPOSED}/readme.md"], "README.MD", lambda folding: folding.case),
        ([f"*/{CAFE}.*"], f"{DECOMPOSED}.txt", lambda folding: folding.form),
        (["*/caf?.txt"], f"{DECOMPOSED}.txt", lambda folding: folding.form),
        ([f"{CAFE}/*"], "README.MD", lambda folding: folding.form),
        ([f"{CAFE.upper()}/*"], "README.MD", lambda folding: folding == LOOSEST),
        (["**", "!*/build"], "Build/a.txt", lambda folding: not folding.case),
        (["**", f"!{DECOMPOSED}/build"], "Build/a.txt", lambda folding: not folding.case),
        (["*/[a-z]*"], "README.MD", lambda folding: False),
    ],
)
def test_globs_go_by_the_folder(tmp_path, folding, globs, name, is_match):
    path = str(tmp_path / DECOMPOSED / name)
    assert Globs(globs, str(tmp_path), real_path).matches(path, folding_at) == is_match(folding)


def test_a_root_is_watched_as_it_is_stored(tmp_path, folding):
    is_found = real_path(f"{tmp_path}/{CAFE}/build/new") == f"{tmp_path}/{DECOMPOSED}/Build/new"
    assert is_found == (folding == LOOSEST)


def test_a_workdir_holds_its_files_under_any_spelling(tmp_path, folding):
    job = Job(
        name="a", prompt="", workdir=f"{tmp_path}/{DECOMPOSED}/Build", hook=HookFilter("Stop")
    )
    for folder, is_inside in (f"{DECOMPOSED}/BUILD", folding.case), (f"{CAFE}/Build", folding.form):
        assert is_out_of_reach(job, {"file_path": f"{tmp_path}/{folder}/new.txt"}) != is_inside


def test_a_path_filter_is_tried_on_each_spelling(tmp_path, folding):
    def passes(pattern, name):
        paths = spellings(f"{tmp_path}/{DECOMPOSED}/{name}")
        return HookFilter("PostToolUse", path=pattern).patterns_match({}, paths)

    assert passes(f"/{CAFE}/", "README.MD") == folding.form
    assert passes("/Build/", "build/a.txt") == folding.case
    assert not passes("readme", "README.MD")  # an expression says (?i) if it means that


def test_two_files_that_differ_only_in_case_stay_two(tmp_path):
    for name in "a.ts", "A.TS":
        (tmp_path / name).touch()
    is_one = len(os.listdir(tmp_path)) == 1
    assert folding_at(str(tmp_path / "A.TS")).case == is_one
    assert real_path(str(tmp_path / "A.TS")).endswith("a.ts") == is_one
