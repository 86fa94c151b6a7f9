import pytest

from lndm_pyg.cli import main


@pytest.fixture
def lndm(capsys, tmp_path, monkeypatch, weights_path):
    """Run a command in a temporary directory. Returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(command):
        arguments = command.split()
        if arguments[0] == "complete" and "--weights" not in arguments:
            arguments += ["--weights", str(weights_path)]
        return main(arguments), *capsys.readouterr()

    return run_command
