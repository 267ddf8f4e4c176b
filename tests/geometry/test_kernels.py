"""Compiled code runs, whatever becomes of its cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import constructor

PACKAGE = Path(constructor.__file__).parent
KERNEL = """
from constructor.geometry.kernels import compiled

@compiled
def twice(x):
    return 2 * x

print(twice(21))
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\n"


def run_kernel(folder, before=""):
    """The homes of all caches lie in ``folder``."""
    if not (folder / "kernel.py").exists():
        (folder / "kernel.py").write_text(KERNEL)
    home = {"HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "home" / "cache")}
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | home
    command = [sys.executable, "-B", "-c", f"{before}import kernel"]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def test_no_folder_is_writable(tmp_path):
    # A file in a folder's place stops even root.
    for name in ("home", "__pycache__"):
        (tmp_path / name).touch()
    assert run_kernel(tmp_path) == "42"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_the_disk_is_full(tmp_path):
    assert run_kernel(tmp_path, FULL_DISK) == "42"
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_damaged_cache_is_written_anew(tmp_path):
    run_kernel(tmp_path)
    (index,) = tmp_path.rglob("*.nbi")
    size = index.stat().st_size
    os.truncate(index, size // 2)
    assert run_kernel(tmp_path) == "42" and index.stat().st_size > size // 2


def test_all_compiled_code_has_this_cache():
    users = [path.name for path in PACKAGE.rglob("*.py") if "njit" in path.read_text("utf-8")]
    assert users == ["kernels.py"]
