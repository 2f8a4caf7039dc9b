import json

import pytest

from mathforge_verl.cli.main import main
from tests.generation.conftest import one_thread  # noqa: F401  (an autouse fixture)


@pytest.fixture
def mathforge(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Returns its JSON, its text with `as_json=False`, or with `fails` its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)

    def run(*arguments, fails=None, as_json=True):
        capsys.readouterr()
        code = main([*map(str, arguments), *(["--json"] if as_json else [])])
        out, err = capsys.readouterr()
        if fails:
            assert code == 1 and fails in err, err
            return err
        assert code == 0, err
        return json.loads(out) if as_json else out

    return run
