from pathlib import Path

import pytest
from compatibility import EXAMPLES, lay_out
from support import python


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_examples(shared, script):
    lay_out(Path.cwd())
    finished = python(script.read_text())
    assert (finished.returncode, bool(finished.stdout)) == (0, True), finished.stderr
