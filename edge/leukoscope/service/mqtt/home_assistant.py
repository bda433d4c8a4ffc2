"""Home Assistant's device discovery."""

import json
from typing import Any

from leukoscope import __version__
from leukoscope.domain.classes import WHITE_CELLS
from leukoscope.service.mqtt.connection import Connection, Message
from leukoscope.service.mqtt.topics import Leaf, topic

_BIRTH_TOPIC = "homeassistant/status"
_VERDICT = "value_json.status ~ ', ' ~ value_json.review ~ (', simulated' if value_json.simulated else '')"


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

    percent = {"unit_of_measurement": "%", "suggested_display_precision": 1}
    components = {
        "state": sensor("State", "state", "value_json.state", json_attributes_topic=topic(device, "state")),
        "progress": sensor("Progress", "progress", "value_json.percent", unit_of_measurement="%"),
        "sequence": sensor("Scan number", "result", "value_json.sequence"),
        "sample": sensor("Sample", "result", "value_json.sample_id"),
        "status": sensor("Result", "result", _VERDICT),
        "total": sensor("White cells counted", "result", "value_json.total", unit_of_measurement="cells"),
        "flags": sensor("Flags", "result", "value_json.flags | join(', ') or 'no flags'"),
        **{
            label: sensor(
                label.replace("_", " ").capitalize(), "result", f"value_json.percent.{label}", **percent
            )
            for label in WHITE_CELLS
        },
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
