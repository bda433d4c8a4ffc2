"""Home Assistant's device discovery."""

import json
from typing import Any

from leukoscope import __version__
from leukoscope.domain.classes import WHITE_CELLS
from leukoscope.service.mqtt.connection import Connection, Message
from leukoscope.service.mqtt.topics import Leaf, topic

_BIRTH_TOPIC = "homeassistant/status"
_VERDICT = (
    "value_json.status ~ ', ' ~ value_json.review"
    " ~ ('' if value_json.review == 'signed' or value_json.get('verified_at_site') else ', unverified at this site')"
    " ~ (', simulated' if value_json.get('simulated') else '')"
)
# With a state class, Home Assistant keeps a sensor's hourly figures for good.
_MEASUREMENT = {"state_class": "measurement"}
_SLIDES = {"unit_of_measurement": "slides", **_MEASUREMENT}


def discovery(device: str) -> dict[str, Any]:
    """The message that makes a device's sensors and buttons appear."""

    def sensor(name: str, leaf: Leaf, value: str, **more: Any) -> dict[str, Any]:
        template = "{{ " + value + " }}"
        return {
            "platform": "sensor",
            "name": name,
            "state_topic": topic(device, leaf),
            "value_template": template,
            **more,
        }

    def alarm(name: str, leaf: Leaf, value: str) -> dict[str, Any]:
        return sensor(name, leaf, value, platform="binary_sensor", device_class="problem")

    def of_result(name: str, value: str, **more: Any) -> dict[str, Any]:
        # A control film is no patient's result. A number stays as it is when given nothing; text must be repeated.
        unchanged = "''" if "state_class" in more else "this.state"
        return sensor(
            name, "result", f"{unchanged} if value_json.get('quality_control') else ({value})", **more
        )

    def of_workload(name: str, key: str, **more: Any) -> dict[str, Any]:
        return sensor(name, "state", f"value_json.get('workload', {{}}).get('{key}')", **_SLIDES | more)

    def button(command: str, icon: str) -> dict[str, Any]:
        # Each press needs an id of its own, or the second would be refused as a repeat.
        press_id = "ha-{{ now().timestamp() }}-{{ range(10000) | random }}"
        return {
            "platform": "button",
            "name": f"{command.capitalize()} scan",
            "icon": icon,
            "command_topic": topic(device, "command"),
            "command_template": json.dumps({"id": press_id, "command": command}),
        }

    percent = {"unit_of_measurement": "%", "suggested_display_precision": 1, **_MEASUREMENT}
    critical = "'ON' if 'critical_value' in value_json.flags else 'OFF'"
    verified = "value_json.get('quality', {}).get('verified_at_site')"
    components = {
        "state": sensor("State", "state", "value_json.state", json_attributes_topic=topic(device, "state")),
        "progress": sensor("Progress", "progress", "value_json.percent", unit_of_measurement="%"),
        "sequence": of_result("Scan number", "value_json.get('sequence')"),
        "sample": of_result("Sample", "value_json.get('sample_id')"),
        "status": of_result("Result", _VERDICT),
        "total": of_result(
            "White cells counted", "value_json.total", unit_of_measurement="cells", **_MEASUREMENT
        ),
        "flags": of_result("Flags", "value_json.flags | join(', ') | truncate(250) or 'no flags'"),
        "critical": alarm(
            "Critical value", "result", f"'' if value_json.get('quality_control') else ({critical})"
        ),
        **{
            label: of_result(label.replace("_", " ").capitalize(), f"value_json.percent.{label}", **percent)
            for label in WHITE_CELLS
        },
        "scanned": of_workload("Slides scanned today", "scanned_today", state_class="total_increasing"),
        "awaiting": of_workload("Slides awaiting review", "awaiting_review"),
        "critical_awaiting": of_workload("Critical slides awaiting review", "critical_awaiting_review"),
        "lis_waiting": of_workload("Results waiting for the LIS", "lis_waiting"),
        "lis_held": of_workload("Results held from the LIS", "lis_held"),
        "check": sensor("Daily check", "state", "value_json.get('quality', {}).get('location_check')"),
        "unverified": alarm("Model unverified at this site", "state", f"'OFF' if {verified} else 'ON'"),
        "start": button("start", "mdi:play"),
        "cancel": button("cancel", "mdi:stop"),
    }
    return {
        "device": {
            "identifiers": [f"leukoscope-{device}"],
            "name": f"Leukoscope {device}",
            "model": "Leukoscope",
            "sw_version": __version__,
        },
        "origin": {"name": "Leukoscope", "sw_version": __version__},
        "availability_topic": topic(device, "availability"),
        "qos": 1,
        "components": {
            key: {**component, "unique_id": f"leukoscope-{device}-{key}"}
            for key, component in components.items()
        },
    }


def announce_to_home_assistant(connection: Connection, device: str) -> None:
    """Publish the discovery message on connecting, and whenever Home Assistant starts."""

    def announce() -> None:
        connection.publish(
            f"homeassistant/device/{device}/config", json.dumps(discovery(device)), retain=True
        )

    def on_birth(message: Message) -> None:
        if message.payload == b"online":
            announce()

    connection.when_connected(announce)
    connection.subscribe(_BIRTH_TOPIC, on_birth)
