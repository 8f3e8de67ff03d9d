"""The project's own checks can fail."""

import pytest

from check_layers import allowed_uses, violations
from harness import ROOT


@pytest.mark.parametrize(
    ("file", "include", "allowed"),
    [
        ("health/judge.cpp", '"model/fault.h"', True),
        ("health/judge.cpp", '"sources/driver.h"', False),
        ("kubernetes/labels.cpp", '"metrics/catalogue.h"', False),
        ("kubernetes/labels.cpp", '"agent/agent_api.h"', True),
        ("kubernetes/labels.cpp", '"agent/node.h"', False),
        ("agent/agent.cpp", "<sqlite3.h>", False),
        ("agent/agent.cpp", '"store/sqlite.h"', False),
        ("new/file.cpp", '"base/text.h"', False),
    ],
)
def test_layers(file, include, allowed):
    uses = allowed_uses((ROOT / "CMakeLists.txt").read_text())
    assert list(violations(file, f"#include {include}\n", uses)) == ([] if allowed else [include[1:-1]])
