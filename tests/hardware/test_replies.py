"""Whatever a serial line delivers, a parser gives the right value or none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulators.board import Board
from leukoscope.hardware.grbl_replies import parse_banner, parse_fault, parse_setting, parse_status
from leukoscope.hardware.sangaboard import parse_position, parse_version
from leukoscope.hardware.serial_link import SerialLink

PARSERS = [parse_banner, parse_fault, parse_setting, parse_status, parse_position, parse_version]
PIECES = [*"<>|:,.-=$ 019", "MPos:", "WPos:", "WCO:", "Idle", "ALARM:", "error:", "Grbl ", "nan", "1e9", "٣"]

points = st.tuples(*[st.integers(-999_999, 999_999).map(lambda um: um / 1000)] * 3)
counters = st.tuples(*[st.integers(-(2**31), 2**31 - 1)] * 3)
states = st.sampled_from(["Idle", "Run", "Hold:0", "Hold:1", "Alarm", "Door:2", "Sleep"])
extras = st.lists(st.sampled_from(["FS:0,0", "Bf:15,128", "Pn:XZ", "Ov:100,100,100", "Ln:9"]), unique=True)


def report(state, point, more=()):
    return "<" + "|".join([state, "MPos:{:.3f},{:.3f},{:.3f}".format(*point), *more]) + ">"


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_noise_raises_nothing_and_yields_only_what_it_spells(line):
    _, _, setting, status, position, _ = (parse(line) for parse in PARSERS)
    assert setting is None or float(line.split("=")[1]) == setting[1]
    assert status is None or line.count(",") >= 2
    assert position is None or [int(word) for word in line.split(" ")] == list(position)


@given(states, points, extras)
def test_a_status_report_reads_back(state, point, more):
    assert parse_status(report(state, point, more)) == (state, point, None, None, "XZ" * ("Pn:XZ" in more))


@given(states, points, extras, st.data())
def test_a_report_cut_short_is_no_position(state, point, more, data):
    line = report(state, point, more)
    cut = data.draw(st.integers(1, len(line) - 1))
    assert parse_status(line[:cut]) is parse_status(line[cut:]) is None


@given(counters, st.data())
def test_counters_read_back_but_not_with_a_garbled_character(steps, data):
    line = "{} {} {}".format(*steps)
    at = data.draw(st.integers(0, len(line) - 1))
    assert parse_position(line) == steps
    assert parse_position(f"{line[:at]}\ufffd{line[at + 1 :]}") is None


@given(st.integers(0, 255), st.sampled_from(["ALARM", "error"]))
def test_every_alarm_and_error_is_a_fault(code, kind):
    assert f"({kind}:{code})" in parse_fault(f"{kind}:{code}")


@pytest.mark.parametrize("line", ["ok", "[MSG:Reset to continue]", ">G54:ok", "$13=0", "<Alarm|MPos:0,0,0>"])
def test_ordinary_lines_are_no_fault(line):
    assert parse_fault(line) is None


class Chatterbox(Board):
    def opened(self):
        self.say("\xff\xfe", "", "ok\r", "x" * 3000, "last")

    def tick(self):
        pass


def test_a_link_gives_whole_lines_whatever_their_bytes():
    with Chatterbox() as board:
        link = SerialLink(board.port, 1)
        assert [link.read_line(30) for _ in range(4)] == ["\ufffd\ufffd", "ok", "x" * 3000, "last"]
        assert link.read_line(0) is None
        link.close()
