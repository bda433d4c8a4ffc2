"""A scan's progress bar, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from leukoscope.domain.progress import Phase, Progress
from leukoscope.run import Listener

_DOING: dict[Phase, str] = {
    "focusing": "focusing",
    "seeking": "seeking the monolayer",
    "counting": "counting",
}
_ADVICE: dict[Phase, str] = {
    "focusing": "turn the focus",
    "seeking": "move to where red cells barely touch",
    "counting": "hold still, then move on",
}


@contextmanager
def progress_bar(target: int, *, simulated: bool, manual: bool = False) -> Iterator[Listener]:
    """A listener that draws the bar. On a manual stage it says what to do next. Logs get few lines."""
    doing = _ADVICE if manual else _DOING
    unit = " simulated" if simulated else ""

    class Bar(Listener):
        shown = False

        def on_progress(self, progress: Progress) -> None:
            left = (
                f"about {progress.fields_left} fields and {tqdm.format_interval(progress.time_left_s)}{unit}"
            )
            bar.set_description_str(doing[progress.phase], refresh=False)
            bar.set_postfix_str(f"field {progress.fields}, {left} to go", refresh=not self.shown)
            bar.update(progress.cells - bar.n)
            self.shown = True

    with tqdm(
        total=target,
        desc=doing["focusing"],
        bar_format="{desc} |{bar}| {n}/{total} cells{postfix}",
        mininterval=0.1 if sys.stderr.isatty() else 5,
        miniters=0,
    ) as bar:
        yield Bar()
