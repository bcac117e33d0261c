import subprocess
import sys
import zipfile

import pytest

HEAD = "from genreconf.kernels import kernel\n"
OUTER = HEAD + "from inner import inner\n@kernel\ndef outer():\n    return inner()\n"


def answer(folder, path="."):
    program = f"import sys; sys.path.append({path!r}); import outer; print(outer.outer())"
    return int(subprocess.check_output([sys.executable, "-B", "-c", program], cwd=folder))


def inner(value):
    return f"{HEAD}@kernel\ndef inner():\n    return {value}\n"


def test_a_cached_kernel_notices_a_change_to_one_that_it_calls(tmp_path):
    (tmp_path / "outer.py").write_text(OUTER)
    for value in 1, 2:
        (tmp_path / "inner.py").write_text(inner(value))
        assert answer(tmp_path) == answer(tmp_path) == value


@pytest.mark.parametrize("home", ["cache", "/dev/null"])
def test_kernels_run_from_a_zip_file(tmp_path, monkeypatch, home):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("outer.py", OUTER)
        archive.writestr("inner.py", inner(3))
    assert answer(tmp_path, str(tmp_path / "code.zip")) == 3
