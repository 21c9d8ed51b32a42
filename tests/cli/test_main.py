import subprocess
import sys

from click.testing import CliRunner

import dvalid as dv
from dvalid.cli.main import main

HELP = """
import sys
from dvalid.cli.main import main
main(["--help"], standalone_mode=False)
print(sorted({"dask", "numba", "numpy", "pandas", "sklearn", "xarray", "zarr"} & set(sys.modules)))
"""


def test_help_imports_no_heavy_library():
    done = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    assert "demo" in done.stdout
    assert done.stdout.splitlines()[-1] == "[]"


def test_the_demo_prints_scores_and_the_three_modes(tmp_path):
    done = CliRunner().invoke(main, ["demo", "--store", str(tmp_path / "digits.zarr")])
    assert (done.exit_code, done.stderr) == (0, "")
    lines = {words[0]: words[1:] for words in map(str.split, done.stdout.splitlines()) if words}
    assert float(lines["knn"][0]) < float(lines["lda"][0]) < 0.06
    assert lines["cumulative"] == lines["ensemble"]
    assert float(lines["ensemble"][0]) < 0.04 < float(lines["individual"][0])
    assert dv.open_dataset(tmp_path / "digits.zarr").n_rows == 1797


def test_a_refusal_is_one_message_and_status_2(tmp_path):
    (tmp_path / "taken").touch()
    done = CliRunner().invoke(main, ["demo", "--store", str(tmp_path)])
    assert (done.exit_code, done.stdout) == (2, "")
    (message,) = done.stderr.splitlines()
    assert "already exists" in message


def test_a_connection_that_fails_leaves_no_client_to_fail_again_at_the_exit():
    code = "from dvalid.cli.main import main; main(['doctor', '--scheduler', 'nonsense://host'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
