"""The manual's examples and links."""

import re

import pytest

from harness import ROOT
from harness.host import gputend

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_every_configuration_example_loads(scratch):
    examples = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    assert len(examples) >= 3
    for example in examples:
        (scratch / "config.yaml").write_text(example)
        gputend("check", "--simulate", "hgx-h100", "--config", scratch / "config.yaml")


@pytest.mark.parametrize("page", sorted((ROOT / "docs/reference").glob("*.md")), ids=lambda page: page.stem)
def test_the_reference_pages_are_current(page):
    assert gputend("reference", page.stem).stdout == page.read_text(), "run ./dev docs"


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text("latin-1"), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
            assert anchor in {"", *anchors}, f"{page.name}: {file}#{anchor}"
