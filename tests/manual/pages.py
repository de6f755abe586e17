"""The manual's pages, and the blocks of code in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def _blocks_of(page):
    text = page.read_text()
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(page.name, line, found[1], textwrap.dedent(found[2]))


BLOCKS = [block for page in PAGES for block in _blocks_of(page)]


def each_block(*languages):
    """Makes a test run for each block in those languages."""
    chosen = [block for block in BLOCKS if block.language in languages]
    return pytest.mark.parametrize("block", chosen, ids=str)


def block_with(page, words):
    (block,) = (block for block in BLOCKS if block.page == page and words in block.text)
    return block


def entry_for(block, table):
    """The value of the one key, a page and some words, that fits the block."""
    fits = [value for key, value in table.items() if key[0] == block.page and key[1] in block.text]
    assert len(fits) == 1, f"{block} needs one entry in its test's table, and has {len(fits)}"
    return fits[0]
