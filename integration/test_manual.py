"""The manual's links lead somewhere. These tests need no gateway, and no build."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness.processes import ROOT

FENCED = re.compile(r"^[ >]*(`{3,}|~{3,}).*?^[ >]*\1 *$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"(`+)(?:(?!\n\n).)+?\1", re.DOTALL)
LINK = re.compile(r"""\]\(\s*<?([^\s)>]*)|^\[[^]^]+\]: +<?([^\s>]+)|<\w[^>]*\b(?:href|src)="([^"]*)""", re.MULTILINE)
PAGE_NAME = r"docs/[A-Za-z0-9_/-]+\.md(#[a-z0-9_-]+)?"
# A page of redb's, and the key of an object in a test.
NOT_OURS = {"docs/design.md", "docs/credentials.md"}


def git(*arguments: str) -> list[str]:
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()


def links(text: str) -> list[str]:
    """Those that are relative, and outside code."""
    found = ["".join(forms) for forms in LINK.findall(CODE.sub("", FENCED.sub("", text)))]
    return [link for link in found if not re.match(r"[a-z]+:|//", link)]


def anchors(text: str) -> set[str]:
    """As GitHub names them."""
    text, seen = FENCED.sub("", text), Counter[str]()
    names = set(re.findall(r'<a (?:name|id)="([^"]+)"', text))
    for heading in re.findall(r"^#{1,6} +(.+?) *$", text, re.MULTILINE):
        name = re.sub(r"\]\([^)]*\)|[^\w -]", "", heading.lower()).replace(" ", "-")
        names.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def leads_somewhere(link: str, page: Path) -> bool:
    path, _, anchor = map(unquote, link.partition("#"))
    target = Path(os.path.normpath(page.parent / path)) if path else page
    if anchor and target.suffix == ".md" and target.exists():
        return anchor in anchors(target.read_text())
    return bool(link) and target.exists()


def test_each_link_in_a_page_leads_somewhere():
    pages = [ROOT / name for name in git("ls-files", "--cached", "--others", "--exclude-standard", "*.md")]
    found = [(page, link) for page in pages if page.exists() for link in links(page.read_text())]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not leads_somewhere(link, page)]
    assert found
    assert not broken, "\n".join(["these links lead nowhere:", *broken])


def test_each_page_that_the_source_names_is_there():
    found = git("grep", "--untracked", "-InoE", PAGE_NAME, "--", ":!*.md")
    named = [(line, name) for line in found if (name := line.rpartition(":")[2]) not in NOT_OURS]
    missing = [line for line, name in named if not leads_somewhere(name, ROOT / "README.md")]
    assert named
    assert not missing, "\n".join(["these pages are not there:", *missing])


@pytest.mark.parametrize(
    ("text", "broken"),
    [
        ("[a](other.md) [b](other.md#the-run-command) [c](#top) [d](other.md#twice-1) [e](https://x/y.md)", []),
        ("[a\nb](gone.md) ![c](gone.png) [`d`](other.md#gone)", ["gone.md", "gone.png", "other.md#gone"]),
        ('[a]: gone.md\n<img alt="" src="gone.png"> [b](#twice) [c]()', ["gone.md", "gone.png", "#twice", ""]),
        ("`[a](gone.md)`\n```\n[b](gone.md)\n```\n[c](other.md#a-comment)", ["other.md#a-comment"]),
    ],
)
def test_the_check_tells_a_broken_link_from_a_sound_one(tmp_path, text, broken):
    (tmp_path / "other.md").write_text("# The `run` command\n## Twice\n## Twice\n```sh\n# A comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(f"# Top\n\n{text}\n")
    assert [link for link in links(page.read_text()) if not leads_somewhere(link, page)] == broken
