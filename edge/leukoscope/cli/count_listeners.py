"""What `count` says on standard error."""

import sys
from collections import Counter

from leukoscope.cli.dispatch import complain
from leukoscope.domain.field import Field
from leukoscope.errors import InputError
from leukoscope.run import Listener, Picture


class Commentary(Listener):
    """Names each bad file as it is met, and remembers the scales."""

    def __init__(self) -> None:
        self._scales: Counter[float] = Counter()

    def on_field(self, field: Field, picture: Picture) -> None:
        if field.um_per_px:
            self._scales[field.um_per_px] += 1

    def on_error(self, error: InputError) -> None:
        complain(error)

    def tell_scales(self) -> None:
        """Say which scales the red cells gave."""
        for scale, count in self._scales.most_common():
            print(f"Scale from the red cells: {scale:.3f} µm/px in {count} of the fields.", file=sys.stderr)
