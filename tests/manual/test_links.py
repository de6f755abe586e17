"""Every page is within reach, and every link leads somewhere."""

import re

import pytest
from pages import BLOCKS, FENCE, PAGES, ROOT


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name} lacks #{anchor}"


def test_the_readme_names_every_page():
    named = {path for path, _ in links(ROOT / "README.md")}
    assert set((ROOT / "docs").glob("*.md")) <= named


def test_no_code_escapes_the_other_tests():
    run = {"sh", "console", "c", "c++", "cmake", "cuda", "python"}
    assert {block.language for block in BLOCKS} <= run | {"", "text", "json"}
