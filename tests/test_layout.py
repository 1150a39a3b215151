"""The rules of the package's layout that import-linter cannot check."""

import ast
from collections import Counter
from pathlib import Path

import grimp

import fuzzydist
from fuzzydist.descriptors.registry import DESCRIPTORS
from fuzzydist.sources.container_registry import CONTAINERS
from fuzzydist.sources.registry import SOURCES

PACKAGE = Path(fuzzydist.__file__).parent
MODULES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def modules_with(is_wanted):
    return {name for name, tree in MODULES.items() if any(map(is_wanted, ast.walk(tree)))}


def test_no_folder_has_more_than_15_modules():
    sizes = Counter(Path(name).parent for name in MODULES if not name.endswith("__init__.py"))
    del sizes[Path("commands")]  # it has one for each verb
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


def test_only_the_registry_names_a_descriptor():
    names = modules_with(lambda node: isinstance(node, ast.Constant) and node.value in DESCRIPTORS)
    # `names.py` says which kind names only files, and `dinov2_graph.py` names its ONNX graph.
    assert names == {"descriptors/registry.py", "descriptors/names.py", "descriptors/dinov2_graph.py"}


def test_rows_are_read_by_their_numbers_in_a_shard_and_not_in_its_file():
    """The two differ once a shard has a deletion vector. Only the listing of an index gives places in files."""
    readers = modules_with(lambda node: isinstance(node, ast.Name) and node.id == "read_rows")
    assert readers == {"tables/shards.py", "execution/worker.py"}, "use read_shard_rows"


def test_no_module_imports_a_kind_of_source_or_descriptor():
    """They are reached through their registries and interfaces."""
    registered = {entry.partition(":")[0] for entry in (*SOURCES, *CONTAINERS, *DESCRIPTORS.values())}
    assert modules_with(lambda node: isinstance(node, ast.ImportFrom) and node.module in registered) == set()


def test_no_registered_module_imports_its_registry():
    """A registry names its modules in strings, so import-linter would not see that circle."""
    graph = grimp.build_graph("fuzzydist", cache_dir=None)
    registries = {
        "sources.registry": SOURCES,
        "sources.container_registry": CONTAINERS,
        "descriptors.registry": DESCRIPTORS.values(),
    }
    for registry, entries in registries.items():
        assert not graph.find_downstream_modules(f"fuzzydist.{registry}") & {
            entry.partition(":")[0] for entry in entries
        }


def test_only_the_registry_of_methods_reads_the_options_method_and_paper():
    readers = modules_with(
        lambda node: isinstance(node, ast.Attribute) and ast.unparse(node).endswith(("options.method", "options.paper"))
    )
    assert readers == {"fuzzy/methods/registry.py"}
