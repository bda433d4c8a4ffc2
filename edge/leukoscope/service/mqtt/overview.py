"""What `watch` knows of every device on a broker, as a table."""

from collections import defaultdict
from typing import Any

from leukoscope.service.mqtt.connection import Message
from leukoscope.service.mqtt.publisher import OFFLINE
from leukoscope.service.mqtt.subscriber import json_object
from leukoscope.service.mqtt.topics import Leaf, split_topic

LEAVES: tuple[Leaf, ...] = ("availability", "state", "progress", "result")

_HEADINGS = ("device", "state", "sample", "progress", "model", "to review", "daily check", "last result")
_BAR_WIDTH = 10
_LONGEST_TEXT = 200


class DeviceOverview:
    """The last message on each topic. Anyone may have published it, so none is trusted to be well formed."""

    def __init__(self) -> None:
        self._devices: defaultdict[str, dict[str, Any]] = defaultdict(dict)

    def hear(self, message: Message) -> None:
        """Take note of a message."""
        device, leaf = split_topic(message.topic)
        body = message.payload if leaf == "availability" else json_object(message.payload)
        # A control film is no patient's result.
        if not (leaf == "result" and isinstance(body, dict) and body.get("quality_control")):
            self._devices[device][leaf] = body

    def table(self) -> str:
        """One line for each device."""
        rows = [_HEADINGS, *(_row(device, heard) for device, heard in sorted(self._devices.items()))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(value: object) -> str:
    """Another program's text, made safe for a terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in str(value)[:_LONGEST_TEXT])


def _row(device: str, heard: dict[str, Any]) -> tuple[str, ...]:
    try:
        state = heard.get("state", {})
        doing = OFFLINE if heard.get("availability") == OFFLINE.encode() else state.get("state", "")
        progress = heard.get("progress", {})
        is_current = doing == "scanning" and progress and progress["result_id"] == state.get("result_id")
        texts = (
            doing,
            (is_current and progress.get("sample_id")) or "",
            _bar(progress) if is_current else state.get("problem") or "",
            (state.get("model") or {}).get("id", ""),
            _to_review(state["workload"]) if state.get("workload") else "",
            (state.get("quality") or {}).get("location_check", ""),
            _summary(heard["result"]) if heard.get("result") else "",
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        texts = ("unreadable", "", "", "", "", "", "")
    return tuple(map(printable, (device, *texts)))


def _bar(progress: dict[str, Any]) -> str:
    filled = min(_BAR_WIDTH, max(0, int(progress["percent"]) * _BAR_WIDTH // 100))
    left = "" if progress["time_left_s"] is None else f", {progress['time_left_s']:.0f} s left"
    return f"[{'#' * filled:.<{_BAR_WIDTH}}] {progress['cells']}/{progress['target']}{left}"


def _to_review(workload: dict[str, Any]) -> str:
    critical = workload["critical_awaiting_review"]
    return f"{workload['awaiting_review']}{f', {critical} CRITICAL' if critical else ''}"


def _summary(result: dict[str, Any]) -> str:
    shares = ", ".join(f"{label[:4]} {share:.0f}%" for label, share in result["percent"].items() if share)
    # The number shows when this is an old scan, signed or sent again.
    names = (result.get("sequence") and f"#{result['sequence']}", result.get("sample_id"))
    sample = "".join(f"{name} " for name in names if name)
    # Flags come before the shares, so that a narrow terminal cuts off the shares.
    verdict = f"{sample}{result['total']} cells, {result['status']}, {result['review']}"
    if result["review"] != "signed" and result.get("verified_at_site") is not True:
        verdict += ", unverified at this site"
    if result.get("simulated") or result.get("simulation"):
        verdict += ", simulated"
    return "; ".join(filter(None, (verdict, " ".join(result["flags"]).upper(), shares)))
