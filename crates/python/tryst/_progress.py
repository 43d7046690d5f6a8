"""Shows the command's progress: as a bar in a notebook, and as a line on a terminal."""

from __future__ import annotations

import html
import re
import sys
import time
from typing import Any

QUIET_START = 0.5
REDRAW_INTERVAL = 0.1


def share_of(line: str) -> float | None:
    if percentage := re.search(r"(\d+)%", line):
        return int(percentage[1]) / 100
    counts = re.search(r"(\d+) of (\d+)", line)
    return int(counts[1]) / max(1, int(counts[2])) if counts else None


def notebook() -> Any:
    """The module `IPython.display`, if this is a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return sys.modules.get("IPython.display") if hasattr(shell, "kernel") else None


class Progress:
    def __init__(self, is_wanted: bool) -> None:
        self.next_draw = time.monotonic() + (QUIET_START if is_wanted else float("inf"))
        self.bar: Any = None
        self.is_on_terminal = False

    def show(self, line: str) -> None:
        if time.monotonic() < self.next_draw:
            return
        self.next_draw = time.monotonic() + REDRAW_INTERVAL
        if display := notebook():
            share = share_of(line)
            value = "" if share is None else f' value="{share:.3f}"'
            page = display.HTML(f"<progress{value}></progress> {html.escape(line)}")
            if self.bar:
                self.bar.update(page)
            else:
                self.bar = display.display(page, display_id=True)
        elif sys.stderr.isatty():
            print(f"\r{line:.78}\x1b[K", end="", file=sys.stderr, flush=True)
            self.is_on_terminal = True

    def clear(self) -> None:
        if self.bar:
            self.bar.update(notebook().HTML(""))
        if self.is_on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self.is_on_terminal = False
