"""No test is left out in silence."""

import ast
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SKIPS = {
    "in_the_test": "def test_it(): pytest.skip('no luck')",
    "by_mark": "@pytest.mark.skipif(True, reason='no luck')\ndef test_it(): pass",
    "in_a_fixture": "@pytest.fixture\ndef f(): pytest.skip('no luck')\ndef test_it(f): pass",
    "no_parameters": "@pytest.mark.parametrize('x', [])\ndef test_it(x): pass",
    "expected_failure": "@pytest.mark.xfail(reason='no luck')\ndef test_it(): assert False",
    "whole_module": "pytest.skip('no luck', allow_module_level=True)",
    "missing_import": "pytest.importorskip('no_such_module')",
    "listed": "def test_it(): pytest.skip('DEPTHPACK_APPLE_SAMPLES has no pairs')",
}


def run_pytest(folder, *arguments, **variables):
    dropped = ("PYTEST_", "DEPTHPACK_APPLE_SAMPLES")
    kept = {k: v for k, v in os.environ.items() if k != "CI" and not k.startswith(dropped)}
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments],
        cwd=folder,
        env=kept | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )


def defined_tests(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
            yield file.relative_to(TESTS.parent).as_posix(), node.name


def names_of(ids):
    parts = (id_.split("[")[0].split("::") for id_ in ids if "::" in id_)
    return {(names[0], names[-1]) for names in parts}


def test_every_test_is_collected(request):
    """pytest passes over folders such as `build`, misnamed files and repeated test names."""
    defined = [test for file in TESTS.rglob("*.py") for test in defined_tests(file)]
    collected = names_of(item.nodeid for item in request.session.items)
    # A run of the whole suite has collected it already.
    if request.config.args_source != pytest.Config.ArgsSource.TESTPATHS or collected < {*defined}:
        done = run_pytest(TESTS.parent, "--collect-only")
        assert done.returncode == 0, done.stdout
        collected = names_of(done.stdout.splitlines())
    assert sorted(defined) == sorted(collected)
    files = {file.relative_to(TESTS.parent).as_posix() for file in TESTS.rglob("test_*.py")}
    assert files == {file for file, _ in collected}


@pytest.fixture
def run_skips(tmp_path):
    shutil.copy(TESTS / "conftest.py", tmp_path)
    for name, code in SKIPS.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest\n{code}\n")
    flags = ("-rfE", "--continue-on-collection-errors", f"--basetemp={tmp_path / 'temp'}")
    flags += ("-o", f"pythonpath={shlex.quote(str(TESTS))}")
    return lambda *arguments, **variables: run_pytest(tmp_path, *flags, *arguments, **variables)


@pytest.mark.parametrize("processes", ["0", "1"])
def test_ci_fails_every_skip_that_is_not_listed(run_skips, processes):
    done = run_skips("--numprocesses", processes, CI="true")
    lines = (line.split() for line in done.stdout.splitlines())
    failed = {words[1].split(".")[0] for words in lines if words[:1] in (["FAILED"], ["ERROR"])}
    assert failed == {f"test_{name}" for name in SKIPS if name != "listed"}, done.stdout
    assert done.returncode == 1 and "CI may not skip this: no luck" in done.stdout


def test_a_listed_skip_fails_where_its_reason_cannot_hold(run_skips):
    done = run_skips("test_listed.py", CI="true", DEPTHPACK_APPLE_SAMPLES="samples")
    assert done.returncode == 1 and "1 failed" in done.stdout


def test_outside_ci_a_skip_is_a_skip(run_skips):
    done = run_skips()
    assert done.returncode == 0 and "7 skipped, 1 xfailed" in done.stdout
