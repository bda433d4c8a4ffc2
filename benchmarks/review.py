"""How quickly the page opens and answers in headless Chromium, with many scans stored."""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from films import read_fields, store_fields
from pages import chromium, paged_device, stored_slide

# Evaluated on each frame. It gives the page's own clock once every picture in view has been decoded.
PICTURES_SHOWN = """() => {
  const bottom = innerHeight, tiles = [...document.querySelectorAll(".tile")];
  const seen = tiles.filter((tile) => tile.getBoundingClientRect().top < bottom);
  return tiles.length && seen.every((tile) => tile.firstChild.naturalWidth) && performance.now();
}"""
FILM_DRAWN = """() => document.querySelector("#film canvas").ariaBusy === "false" && performance.now()"""


def slide(cells):
    shares = {"unidentified": 5, "eosinophil": 3, "monocyte": 7, "lymphocyte": 30, "neutrophil": 55}
    return [label for label, share in shares.items() for _ in range(share * cells // 100)]


def fill(store, scans, cells):
    """Copy one scan's rows. The copies have no pictures, which would take some 10 MB a scan."""
    stored_slide(store, slide(cells), sample_id="S-0")
    with store.database.writing() as sql:

        def columns(table, *others):
            names = [row["name"] for row in sql.execute(f"PRAGMA table_info({table})")]
            return ", ".join(name for name in names if name not in others)

        copied = columns("scans", "sequence", "id")
        sql.executemany(
            f"INSERT INTO scans (id, {copied}) SELECT ?, {copied} FROM scans WHERE sequence = 1",
            ((f"copy-{number}",) for number in range(scans - 1)),
        )
        copied = columns("cells", "id", "scan")
        sql.execute(
            f"""INSERT INTO cells (scan, {copied}) SELECT sequence, {copied}
                FROM (SELECT sequence FROM scans WHERE sequence > 1) CROSS JOIN cells WHERE scan = 1"""
        )


def filmed(store, rows=10, columns=16):
    """As many fields as 200 cells take on the reference rig. Two drawn pictures are laid down again and again."""
    fields = []
    for number in range(rows * columns):
        field, image, findings = read_fields(per_mm2=20)[number % 2]
        across, down = (side_px * field.um_per_px for side_px in field.size_px)
        place_um = (number % columns * across, number // columns * down)
        cells = [replace(cell, field=number) for cell in findings.cells]
        upright = replace(field, number=number, centre_um=place_um, turn=((1, 0), (0, 1)))
        fields.append((upright, image, findings._replace(cells=cells)))
    return store_fields(store, fields)


def film_s(page, scan, key):
    """From a key until the film lacks no picture: F opens it at the chosen cell, and Home then shows all."""
    opened_s(page, f"/scans/{scan}")
    if key != "f":
        page.keyboard.press("f")
        page.wait_for_function(FILM_DRAWN)
    started_ms = page.evaluate("document.querySelector('#film canvas').ariaBusy = true, performance.now()")
    page.keyboard.press(key)
    return (page.wait_for_function(FILM_DRAWN).json_value() - started_ms) / 1000


def film_from_cold_s(page, scan):
    page.goto(f"/scans/{scan}#film", wait_until="commit")
    page.wait_for_selector("#film canvas", state="attached")
    return page.wait_for_function(FILM_DRAWN).json_value() / 1000


def opened_s(page, path):
    page.goto(path, wait_until="commit")
    return page.wait_for_function(PICTURES_SHOWN).json_value() / 1000


def loaded_s(page, path):
    page.goto(path)
    return page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart") / 1000


def review_by_keyboard(page, store):
    """Name ten unidentified cells, pass over every row, correct ten cells on the way, and sign."""
    opened_s(page, f"/scans/{stored_slide(store, slide(200))[0]}")
    keys = [*"nlmnlmnlmn", *["ArrowDown", "ArrowDown", "ArrowDown", "e"] * 10, "End", "Control+Enter"]
    started = time.perf_counter()
    for key in keys:
        page.keyboard.press(key)
    page.get_by_label("Reviewer").fill("Reviewer A")
    page.keyboard.press("Enter")
    page.get_by_text("Signed by").wait_for()
    return time.perf_counter() - started, len(keys) + 1


def relabelled_s(page, store):
    opened_s(page, f"/scans/{stored_slide(store, slide(500))[0]}")
    started = time.perf_counter()
    page.keyboard.press("t")
    page.wait_for_function("() => document.querySelector('#flags').textContent.includes('Blasts')")
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        paged_device(Path(folder)) as service,
        chromium() as browser,
    ):
        store = service.controller.store
        fill(store, args.scans, 200)
        large, _ = stored_slide(store, slide(500))
        film = filmed(store)

        def visit(measure, *arguments):
            # A new context has an empty cache.
            with browser.new_context(
                base_url=service.page_address, viewport={"width": 1366, "height": 768}
            ) as tab:
                return measure(tab.new_page(), *arguments)

        steps = {
            "Open a 500-cell gallery, until every picture in view shows": (opened_s, f"/scans/{large}"),
            "Relabel one of 500 cells, until the flags change": (relabelled_s, store),
            "Open a film of 160 fields at a cell, until it is drawn in full": (film_s, film, "f"),
            "The same from a link, with the page's own loading": (film_from_cold_s, film),
            "Zoom out, until all 160 fields are drawn": (film_s, film, "Home"),
            "Find the next slide to review, and open it": (loaded_s, "/next"),
            "List the slides": (loaded_s, "/scans"),
            "Search every scan for a sample": (loaded_s, "/scans?sample=none"),
            "Search every scan for a flag": (loaded_s, "/scans?flag=smudge_rich"),
            "Open the cells worth labelling": (opened_s, "/teach"),
        }
        print(
            f"With {args.scans:,} scans of 200 cells stored:\n\n| Step | Median, s | Slowest, s |\n|---|---|---|"
        )
        for name, step in steps.items():
            times = [visit(*step) for _ in range(args.repeats)]
            print(f"| {name} | {statistics.median(times):.2f} | {max(times):.2f} |", flush=True)
        seconds, keys = visit(review_by_keyboard, store)
        print(f"| Review and sign 200 cells with {keys} keys, typed without pause | {seconds:.2f} | |")


if __name__ == "__main__":
    main()
