import pytest
from jinja2 import FileSystemBytecodeCache

from ledger.web import rendering


@pytest.fixture(autouse=True)
def compile_templates_once(tmp_path_factory, monkeypatch):
    """Each test starts a viewer, and compiling its templates would take longer than most tests do."""
    load_templates, folder = rendering.load_templates, tmp_path_factory.getbasetemp()

    def load_with_cache(*arguments):
        templates = load_templates(*arguments)
        templates.bytecode_cache = FileSystemBytecodeCache(str(folder))
        return templates

    monkeypatch.setattr(rendering, "load_templates", load_with_cache)
