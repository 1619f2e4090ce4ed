import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import qiskit_qrc

ROOT = Path(__file__).parent.parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON_BLOCK.search(page.read_text("utf-8"))
]
PROMPT = re.compile(r"^\s*(?:#:?\s*|r?\"\"\")?>>> ", re.MULTILINE)
#: Found from the source text, so that a module that fails to import fails its test.
SOURCES_WITH_EXAMPLES = [
    source
    for source in sorted(ROOT.glob("qiskit_qrc/**/*.py"))
    if PROMPT.search(source.read_text("utf-8"))
]


def module_name(source):
    return ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_importing_and_transpiling_load_nothing_heavy():
    program = (
        "import sys, qiskit, qiskit_qrc\n"
        "qiskit.transpile(qiskit.QuantumCircuit(1), basis_gates=['u'])\n"
        "print(sorted({'openfermion', 'sklearn', 'matplotlib', 'pandas'} & set(sys.modules)))"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert output.stdout.strip() == "[]"


def test_the_direct_backend_does_not_load_aer():
    program = (
        "import sys\n"
        "from qiskit_qrc.backends.direct import DirectBackend\n"
        "assert 'qiskit_aer' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    "package", ["", *(m.name for m in pkgutil.iter_modules(qiskit_qrc.__path__) if m.ispkg)]
)
def test_every_public_name_loads_and_has_a_docstring(package):
    module = importlib.import_module(f"qiskit_qrc.{package}".rstrip("."))
    assert module.__doc__
    for name in getattr(module, "__all__", []):
        assert getattr(module, name).__doc__, name


def test_every_class_of_the_root_package_has_an_example():
    exported = {name: getattr(qiskit_qrc, name) for name in qiskit_qrc.__all__}
    docstrings = {name: each.__doc__ for name, each in exported.items() if isinstance(each, type)}
    assert "SYKReservoir" in docstrings
    example = re.compile(r"^\s*Examples:\n.*>>> ", re.DOTALL | re.MULTILINE)
    assert [name for name, text in docstrings.items() if not example.search(text)] == []


@pytest.mark.parametrize("source", SOURCES_WITH_EXAMPLES, ids=module_name)
def test_the_examples_in_the_docstrings_run(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, runner = (
        importlib.import_module(module_name(source)),
        doctest.DocTestRunner(verbose=False),
    )
    # Empty globals: an example must import what it uses, as it must for a reader who copies it.
    tests = doctest.DocTestFinder().find(module, globs={})
    examples = [example for test in tests for example in test.examples]
    assert len(examples) == len(PROMPT.findall(source.read_text("utf-8"))), "doctest missed some"
    failed = sum(runner.run(test).failed for test in tests)
    pyplot.close("all")
    assert not failed, "doctest's report is in the captured output"
    if skipped := [each.source.strip() for each in examples if each.options.get(doctest.SKIP)]:
        pytest.skip(f"The other examples passed, but these are not run: {skipped}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in PYTHON_BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
    pyplot.close("all")
    assert set(namespace) - {"__name__", "__builtins__"}
