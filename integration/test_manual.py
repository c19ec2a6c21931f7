"""The manual's links lead somewhere, and it agrees with the source. These tests need no gateway, and no build."""

import os
import re
import subprocess
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness.processes import ROOT

FENCED = re.compile(r"^[ >]*(`{3,}|~{3,}).*?^[ >]*\1 *$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"(`+)(?:(?!\n\n).)+?\1", re.DOTALL)
LINK = re.compile(r"""\]\(\s*<?([^\s)>]*)|^\[[^]^]+\]: +<?([^\s>]+)|<\w[^>]*\b(?:href|src)="([^"]*)""", re.MULTILINE)
PAGE_NAME = r"docs/[A-Za-z0-9_/-]+\.md(#[a-z0-9_-]+)?"
ERROR_CODE = r'"(Countersign[A-Z][A-Za-z]+)"'
VARIABLE = r'\b(?:var|var_os|variable)\("([A-Z_]+)"\)|"(COUNTERSIGN_[A-Z_]+)"'
# A page of redb's, and the key of an object in a test.
NOT_OURS = {"docs/design.md", "docs/credentials.md"}


def git(*arguments: str) -> list[str]:
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()


def source() -> str:
    """The program, without its tests and comments, and with each string on one line."""
    files = [(ROOT / name).read_text() for name in git("ls-files", "src/*.rs", ":!src/*/tests.rs", ":!src/*/tests/*")]
    return re.sub(r"\\\n\s*|(?m:^ *//.*)", "", "".join(text.split("#[cfg(test)]\nmod tests {")[0] for text in files))


def first_column(text: str) -> list[str]:
    """What is written as code in the first cell of each row."""
    return re.findall(r"`([^`]+)`", "".join(re.findall(r"^\| ([^|]+)", text, re.MULTILINE)))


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


def test_troubleshooting_quotes_what_the_program_says_and_has_each_error_code():
    ours, _ = (ROOT / "docs/troubleshooting.md").read_text().split("## What clients say")
    quoted, program = first_column(ours), source()
    assert [message for message in quoted if not all(part in program for part in message.split("…"))] == []
    assert {code for code in quoted if code.startswith("Countersign")} == set(re.findall(ERROR_CODE, program))


def test_the_settings_page_has_each_variable_that_the_program_reads_by_name():
    listed = first_column((ROOT / "docs/reference/settings.md").read_text().split("## Environment variables")[1])
    read = {"".join(forms) for forms in re.findall(VARIABLE, source())}
    assert {name for name in read if not any(fnmatch(name, pattern) for pattern in listed)} == {"PATH"}
    assert {name for name in listed if name.startswith(("COUNTERSIGN_", "TYPESAFE_"))} <= read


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
