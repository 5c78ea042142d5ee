"""The package keeps its shape. `make lint` checks the order of its layers."""

from graphlib import TopologicalSorter

import grimp

from tests.support.basics import ROOT


def test_no_modules_import_each_other_even_for_type_checking():
    graph = grimp.build_graph("monitor", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_there_are_few_packages_and_no_folder_is_crowded():
    packages = [path.parent for path in (ROOT / "monitor").rglob("__init__.py")]
    assert sum(folder.parent == ROOT / "monitor" for folder in packages) <= 12
    sizes = {folder.name: len(list(folder.glob("[!_]*.py"))) for folder in packages}
    assert {name: size for name, size in sizes.items() if size > 16} == {}
