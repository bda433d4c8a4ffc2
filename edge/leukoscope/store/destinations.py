"""Where a device's results go, by its rig file."""

from leukoscope.config.lis import LisSection
from leukoscope.config.rig import Config
from leukoscope.domain.result import Result
from leukoscope.store.outbox import LIS, MQTT, Destination


def destinations_of(config: Config) -> list[Destination]:
    """Each has a queue in the outbox."""
    destinations = [MQTT] if config.mqtt else []
    if lis := config.lis:
        destinations.append(Destination(LIS.name, lambda document: not kept_from_lis(document, lis)))
    return destinations


def kept_from_lis(document: Result, lis: LisSection) -> str | None:
    """Why the LIS must not have this result, if it must not."""
    if document.get("quality_control"):
        return "it is a control film"
    if document.get("simulated") and not lis.send_simulated:
        return "it is simulated"
    return None if LIS.takes(document) else "it is not signed"
