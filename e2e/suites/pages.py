"""The manual's pages, for tests that run what they print."""

import re

from harness import REPOSITORY


def section(page, heading):
    """Up to the next heading of any level."""
    _, text = re.split(rf"(?m)^#+ {re.escape(heading)}\n", (REPOSITORY / "docs" / page).read_text())
    return re.split(r"(?m)^##+ ", text)[0]


def blocks(page, heading, language="sh"):
    return re.findall(rf"(?s)```{language}\n(.*?)```", section(page, heading))


def quoted(page, heading, start):
    """The commands in the running text that start like this."""
    return re.findall(rf"(?<!`)`({re.escape(start)}[^`]*)`", section(page, heading))
