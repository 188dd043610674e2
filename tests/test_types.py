from pathlib import Path

import pytest

PROGRAM = """
import numpy as np
from fastica_jit import fastica

X = np.zeros((9, 2))
result = fastica(X, fun="logcosh")
reveal_type(result.transform(X))
reveal_type(result.remove(X, [0]))
fastica(X, fun="logcosj")
"""


def test_what_a_type_checker_sees(monkeypatch, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.chdir(Path(__file__).parent.parent)
    printed, _, _ = pytest.importorskip("mypy.api").run([str(tmp_path / "program.py")])
    transformed, removed, misspelt, _ = printed.splitlines()
    assert "numpy.ndarray" in transformed and "numpy.ndarray" in removed
    assert "logcosj" in misspelt and "arg-type" in misspelt
