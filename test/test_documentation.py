import re
from pathlib import Path

import pytest

import mink_warp_ros

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/architecture.md", "docs/planning.md", "docs/solvers.md"]
)
def test_its_python_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": "page"})


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
    assert [p for p in PAGES[1:] if f"({p.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def test_the_three_versions_agree():
    version = mink_warp_ros.__version__
    assert f'version = "{version}"' in (ROOT / "pyproject.toml").read_text()
    assert f"<version>{version}</version>" in (ROOT / "package.xml").read_text()
