import re
from graphlib import TopologicalSorter
from pathlib import Path

import claude_cron

ROOT = Path(claude_cron.__file__).parent


def test_folders_import_only_those_below_them_on_the_map():
    page = (ROOT.parent / "docs/architecture.md").read_text()
    folders = re.findall(r"(?m)^\| `(\w+)` \|", page)
    for path in ROOT.glob("*/*.py"):
        imported = set(re.findall(r"from claude_cron\.(\w+)", path.read_text()))
        assert imported <= set(folders[folders.index(path.parent.name) :]), path


def test_no_module_imports_itself_by_way_of_others():
    def imports(path):
        for module, names in re.findall(
            r"(?m)^from claude_cron\.(\S+) import (.*)", path.read_text()
        ):
            yield from (module, *(f"{module}.{name}" for name in names.split(", ")))

    graph = {f"{path.parent.name}.{path.stem}": set(imports(path)) for path in ROOT.glob("*/*.py")}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
