import os
import sys
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "probe")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Keeps the compile cache and all scratch files in pytest's folder."""
    from harness import TOOLS

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.fspath(TOOLS), prepend=os.pathsep)
        patch.setenv("ZEROCC_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.setenv("ZEROCC_PYTHON", sys.executable)
        patch.setattr(tempfile, "tempdir", os.fspath(tmp_path_factory.mktemp("scratch")))
        yield


@pytest.fixture(scope="session")
def llama(environment):
    """The default job. Tests that share it share its reference run and its binaries, so none may edit it."""
    from harness import Job

    return Job()
