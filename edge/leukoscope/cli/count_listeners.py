"""What `count` says on standard error."""

from leukoscope.cli.dispatch import complain
from leukoscope.errors import InputError
from leukoscope.run import Listener


class Complaints(Listener):
    """Names each bad file as it is met."""

    def on_error(self, error: InputError) -> None:
        complain(error)
