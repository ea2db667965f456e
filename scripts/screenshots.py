#!/usr/bin/env python3
"""Remake screenshots/ by driving the real `holdpoint demo` in tmux.

Usage: scripts/screenshots.py BINARY
Needs tmux, the DejaVu fonts, and `pip install pyte pillow`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

OUT = Path(__file__).resolve().parent.parent / "screenshots"
WIDTH, HEIGHT, MARGIN = 10, 21, 14
FONTS = {
    (bold, italic): ImageFont.truetype(f"DejaVuSansMono{style}.ttf", 16.6)
    for bold, italic, style in [
        (False, False, ""),
        (True, False, "-Bold"),
        (False, True, "-Oblique"),
        (True, True, "-BoldOblique"),
    ]
}
# The palette of the terminal being pictured, for the theme that uses the terminal's own.
INK, PAPER = "d7dae3", "14161c"
ANSI = {
    "cd0000": "f2777f",
    "00cd00": "8fd19a",
    "cdcd00": "ecc277",
    "0000ee": "7fb0f8",
    "cd00cd": "c9a0f5",
    "00cdcd": "74d0d8",
}
# Each box-drawing character's arms, so that they join whatever the font's metrics.
ARMS = {"─": "lr", "│": "ud", "┼": "lrud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu"}


class Screen(pyte.Screen):
    """pyte has no dim, so strikethrough, which holdpoint never uses, stands in for it."""

    def select_graphic_rendition(self, *attrs: int, **_: bool) -> None:
        coloured = attrs[:1] in ((38,), (48,))
        super().select_graphic_rendition(*(attrs if coloured else (9 if a == 2 else a for a in attrs)))


class Console:
    def __init__(self, command: list[str], size: tuple[int, int], theme: str, cwd: str | None = None) -> None:
        self.size = size
        self.home = tempfile.TemporaryDirectory()
        config = Path(self.home.name, ".config/holdpoint")
        config.mkdir(parents=True)
        (config / "config.toml").write_text(f'theme = "{theme}"\n')
        env = ["env", "-i", f"HOME={self.home.name}", f"PATH={os.environ['PATH']}", "TERM=xterm-256color"]
        geometry = ["-x", str(size[0]), "-y", str(size[1]), "-c", cwd or self.home.name]
        self.tmux("-f", "/dev/null", "new-session", "-d", *geometry, *env, *command)

    def tmux(self, *args: str) -> str:
        command = ["tmux", "-u", "-S", f"{self.home.name}/tmux", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def press(self, *keys: str, until: str = "") -> None:
        for key in keys:
            self.tmux("send-keys", key)
            time.sleep(0.15)
        deadline = time.monotonic() + 60
        while until not in (screen := self.tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                sys.exit(f"never saw {until!r} in:\n{screen}")
            time.sleep(0.05)

    def picture(self) -> Image.Image:
        screen = Screen(*self.size)
        captured = self.tmux("capture-pane", "-p", "-e", "-N")
        pyte.Stream(screen).feed(captured.rstrip("\n").replace("\n", "\r\n"))
        corner = screen.buffer[0][self.size[0] - 1].bg
        size = (self.size[0] * WIDTH + 2 * MARGIN, self.size[1] * HEIGHT + 2 * MARGIN)
        image = Image.new("RGB", size, colour(corner, PAPER))
        pen = ImageDraw.Draw(image)
        cells = [(x, y, screen.buffer[y][x]) for y in range(self.size[1]) for x in range(self.size[0])]
        for backgrounds in (True, False):
            for column, row, cell in cells:
                paint(pen, MARGIN + column * WIDTH, MARGIN + row * HEIGHT, cell, backgrounds)
        return image

    def save(self, name: str) -> None:
        self.picture().save(OUT / f"{name}.png", optimize=True)

    def close(self) -> None:
        self.press("Escape", "Escape")
        self.tmux("send-keys", "q")


def colour(name: str, default: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(default if name == "default" else ANSI.get(name, name)))


def paint(pen: ImageDraw.ImageDraw, x: int, y: int, cell: pyte.screens.Char, background: bool) -> None:
    ink, paper = colour(cell.fg, INK), colour(cell.bg, PAPER)
    if cell.reverse:
        ink, paper = paper, ink
    if cell.strikethrough:
        ink = tuple((3 * a + 2 * b) // 5 for a, b in zip(ink, paper, strict=True))
    middle = (x + WIDTH // 2, y + HEIGHT // 2)
    ends = {"l": (x, middle[1]), "r": (x + WIDTH, middle[1]), "u": (middle[0], y), "d": (middle[0], y + HEIGHT)}
    if background:
        pen.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), fill=paper)
    elif cell.data in ARMS:
        for arm in ARMS[cell.data]:
            pen.line((middle, ends[arm]), fill=ink)
    else:
        pen.text((x, y), cell.data, font=FONTS[cell.bold, cell.italics], fill=ink)
        if cell.underscore:
            pen.line((x, y + HEIGHT - 2, x + WIDTH, y + HEIGHT - 2), fill=ink)


def stills(demo: list[str]) -> None:
    console = Console(demo, (170, 48), "dark")
    console.press(until="Attention 3")
    console.save("inbox")
    console.press("[", "[", until="Since attempt 1")
    console.save("attempts")
    console.press("3", until="Skipped:")
    console.save("attention")
    console.press("G", "m", until="steps done")
    console.save("map")
    console.press("4", "G", until="if rejected")
    console.save("workflows")
    console.press("1", "/", "triage", "Enter", until="Likely cause")
    console.save("transcript")
    console.close()

    console = Console(demo, (132, 32), "dark")
    console.press(until="Attention 3")
    console.press("/", "/srv", "Enter", until="against Postgres")
    console.save("request")
    console.close()

    console = Console(demo, (80, 24), "terminal")
    console.press(until="Attention 3")
    console.save("small")
    console.press("/", "scale", "Enter", "a", until="enter approve")
    console.save("approve")
    console.press("Escape", "]", "Enter", until="will be destroyed")
    console.save("plan")
    console.close()

    console = Console(demo, (120, 28), "light")
    console.press(until="Attention 3")
    console.press("/", "refund order", "Enter", "a", until="In euros")
    console.save("form")
    console.close()


def recording(demo: list[str]) -> None:
    console = Console(demo, (132, 29), "dark")
    console.press(until="Attention 3")
    frames = [(console.picture(), 2200)]
    steps = [("]", 1800), ("[", 300), ("[", 1800), ("[", 2200), ("]", 100), ("]", 400), ("a", 1200), ("Tab", 300), ("rollback is there", 1200)]
    steps += [("Enter", 1600), ("j", 900), ("]", 200), ("]", 400), *[("", 300)] * 8, ("3", 2200), ("G", 2200)]
    steps += [("C", 2200), ("Enter", 600), *[("", 500)] * 4, ("", 2600)]
    for key, milliseconds in steps:
        console.press(*filter(None, [key]))
        frames.append((console.picture(), milliseconds))
    console.close()
    images, durations = zip(*frames, strict=True)
    images[0].save(OUT / "demo.gif", save_all=True, append_images=images[1:], duration=durations, loop=0)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    OUT.mkdir(exist_ok=True)
    binary = str(Path(sys.argv[1]).resolve())
    stills([binary, "demo"])
    recording([binary, "demo"])
