"""The tests share code only through helpers, whose asserts say what went wrong."""

import ast
import importlib

from tests.support.helpers import ROOT

FILES = sorted((ROOT / "tests").rglob("*.py"))
SCRIPTS = ["xla_replicas.py"]  # pytest never imports these


def nodes(path, kind):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def test_nothing_imports_a_test_file_or_a_benchmark():
    forbidden = {path.stem for path in (ROOT / "benchmarks").glob("*.py")} | {"benchmarks"}
    for path in FILES:
        for node in nodes(path, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for parts in (f"{prefix}{alias.name}".split(".") for alias in node.names):
                assert parts[0] not in forbidden, path
                assert not any(part.startswith("test_") for part in parts), path


def test_pytest_rewrites_the_asserts_of_every_helper():
    others = [path for path in FILES if not path.name.startswith("test_")]
    helpers = [path for path in others if path.name not in SCRIPTS and nodes(path, ast.Assert)]
    assert ROOT / "tests" / "support" / "helpers.py" in helpers
    for path in helpers:
        module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        assert "@pytest_ar" in vars(module), f"Add {path.name} to python_files in pyproject.toml"
