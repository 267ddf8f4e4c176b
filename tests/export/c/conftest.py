import os
import shutil
import subprocess

import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITISED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="session")
def tool():
    """``tool(name)``: the path of a program. Without it a test skips, or in CI fails."""

    def find(name):
        if (path := shutil.which(name)) is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def run_c(tool, tmp_path):
    """``run_c(*arguments, given=b"")``: compile strictly, with the sanitisers, and run."""

    def compile_and_run(*arguments, given=b""):
        program = tmp_path / "program"
        command = [tool("gcc"), *STRICT, *SANITISED, *arguments, "-lm", "-o", program]
        compiled = subprocess.run(command, capture_output=True, text=True)
        assert compiled.returncode == 0, compiled.stderr
        # The code has no heap, and the search for leaks needs rights that containers withhold.
        settings = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.run([program], input=given, capture_output=True, env=settings)

    return compile_and_run
