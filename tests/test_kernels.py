import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from genreconf import kernels

HEAD = "from genreconf.kernels import helper, kernel\n"
OUTER = HEAD + "from inner import inner\n@kernel\ndef outer():\n    return inner()\n"


def answer(folder, path="."):
    program = f"import sys; sys.path.append({path!r}); import outer; print(outer.outer())"
    return int(subprocess.check_output([sys.executable, "-B", "-c", program], cwd=folder))


def inner(value, decorator="kernel"):
    return f"{HEAD}@{decorator}\ndef inner():\n    return {value}\n"


@pytest.mark.parametrize("decorator", ["kernel", "helper"])
def test_a_cached_kernel_notices_a_change_to_one_that_it_calls(tmp_path, decorator):
    (tmp_path / "outer.py").write_text(OUTER)
    for value in 1, 2:
        (tmp_path / "inner.py").write_text(inner(value, decorator))
        assert answer(tmp_path) == answer(tmp_path) == value


def test_a_run_that_compiles_says_so_once(tmp_path):
    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "inner.py").write_text(inner(1))
    program = "import logging, outer; logging.basicConfig(level='INFO'); outer.outer()"
    command = [sys.executable, "-B", "-c", program]
    logs = [subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT) for _ in "12"]
    assert [log.count(b"Later runs reuse the result") for log in logs] == [1, 0]


@pytest.mark.parametrize("home", ["cache", "/dev/null"])
def test_kernels_run_from_a_zip_file(tmp_path, monkeypatch, home):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("outer.py", OUTER)
        archive.writestr("inner.py", inner(3))
    assert answer(tmp_path, str(tmp_path / "code.zip")) == 3


def test_shipped_kernels_load_on_another_processor_and_their_folder_is_not_written(tmp_path):
    def log_of_run(cpu, **extra):
        environment = {"NUMBA_DEBUG_CACHE": "1", "NUMBA_CPU_NAME": cpu, **extra}
        command = [sys.executable, "-B", "-c", "import outer; outer.outer()"]
        return subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)

    folder = tmp_path / "built"
    (folder / "genreconf").mkdir(parents=True)
    shutil.copy(kernels.__file__, folder / "genreconf")
    (folder / "genreconf" / "__init__.py").touch()
    (folder / "outer.py").write_text(OUTER)
    (folder / "inner.py").write_text(inner(4))
    assert "data saved" in log_of_run(kernels.portable_cpu(), NUMBA_CPU_FEATURES="")
    (folder / "genreconf" / kernels.SHIPPED.name).touch()
    folder = folder.rename(tmp_path / "unpacked")
    os.utime(folder / "__pycache__", (0, 0))  # Numba's test of a folder would change this time.
    log = log_of_run("nehalem")
    assert ("data loaded" in log, "data saved" in log) == (True, False)
    (folder / "outer.py").write_text(OUTER + "# A kernel that was not shipped.\n")
    assert "data saved" in log_of_run("nehalem")
    assert (folder / "__pycache__").stat().st_mtime == 0
