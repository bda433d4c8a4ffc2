"""What a device says, results apart, as types. Each message also bears `schema` and `device`."""

from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from leukoscope.domain.keywords import Keywords, Natural
from leukoscope.domain.progress import Phase
from leukoscope.domain.quality import QualityState
from leukoscope.domain.result import ModelIdentity
from leukoscope.hardware.loading import LoadingState
from leukoscope.store.workload import Workload

Availability = Literal["online", "offline"]
Doing = Literal["idle", "scanning", "moving", "fault"]
ReplyStatus = Literal["ok", "busy", "refused", "cancelled", "failed"]


class StagePosition(TypedDict):
    """Where the last move or scan ended."""

    x_um: float
    y_um: float
    z_um: float


class Summary(TypedDict, total=False):
    """From the device's store. It can lag by half a minute."""

    workload: Workload
    quality: QualityState


class Circumstances(Summary, total=False):
    """What goes with a state."""

    problem: str | None
    """What is out of order."""
    slide: LoadingState | None
    position: StagePosition | None
    model: ModelIdentity | None
    result_id: str | None
    """The scan under way."""


class State(Circumstances):
    """What the device is doing. Retained. The demo sends only some of the keys."""

    state: Doing


class ProgressMessage(TypedDict):
    """How far a scan has come."""

    result_id: str
    sample_id: NotRequired[str | None]
    percent: Annotated[Natural, Keywords(maximum=100)]
    phase: Phase
    cells: Natural
    target: Natural
    fields: Natural
    fields_left: int | None
    area_mm2: float
    elapsed_s: float
    time_left_s: float | None


class Answer(Circumstances, total=False):
    """What a reply holds besides its status."""

    reason: str
    """Given with every status but `ok`."""
    state: Doing
    sample_id: str | None
    stopped: bool
    queued: Natural
    last_sequence: int | None
    version: str
    free_mb: Natural
    results_waiting: Natural
    clock_synchronised: bool


class Reply(Answer):
    """The one answer to a command or to a model order."""

    id: str | None
    """Null if the command had no usable id."""
    status: ReplyStatus


class Challenge(TypedDict):
    """Retained while the device takes models; emptied when it leaves."""

    challenge: Annotated[str, Keywords(pattern="^[0-9a-f]{32}$")]
