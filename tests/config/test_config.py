import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leukoscope.config import cameras, rig, stages
from leukoscope.config.file import load_config
from leukoscope.config.section import Section
from leukoscope.errors import ConfigError

ROOT = Path(__file__).parents[2]
PROFILES = sorted((ROOT / "firmware_config").glob("*.toml"))


def profile(name):
    return (ROOT / "firmware_config" / f"{name}.toml").read_text(encoding="utf-8")


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        path = tmp_path / "rig.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path)

    return write_and_load


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_a_profile_reads_alike_however_it_was_saved(path, load):
    text = path.read_text(encoding="utf-8")
    clean = load(text)
    assert clean.stage.driver == tomllib.loads(text)["stage"]["driver"]
    assert load("\ufeff" + text.replace("\n", "\r\n").rstrip()) == clean
    assert load(re.sub(r"(?m)^# (\w+ = )", r"\1", text)).stage == clean.stage


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("grbl", "settle_s", "setle_s", "stage: unknown key 'setle_s'; did you mean settle_s?"),
        ("grbl", "retract_um", "retract_mm", "loading: unknown key 'retract_mm'; did you mean retract_um?"),
        ("grbl", "z_um", "z", "limits: unknown key 'z'; did you mean z_um?"),
        ("grbl", "[limits]", "[Limit]", "unknown key 'Limit'; did you mean limits?"),
        ("grbl", "bit_depth", "colour", "choose from driver, number, size_px"),
        ("grbl", '"grbl"', '"GRBL"', "stage: unknown driver 'GRBL'; did you mean grbl?"),
        ("grbl", 'driver = "grbl"', 'drivr = "grbl"', "stage.driver is missing"),
        ("grbl", 'port = "/dev/ttyACM0"', "", "stage.port is missing"),
        ("grbl", "[0, 1000]", "[1000, 0]", "limits.z_um: write [low, high]"),
        ("grbl", "[0, 1000]", "[0, inf]", "limits.z_um: input should be a finite number"),
        ("grbl", "[0, 1000]", "[1000]", "limits.z_um has too few values"),
        ("grbl", "[0, 1000]", "[0, 1,000]", "not valid TOML"),
        ("grbl", "[0, 1000]", "[0, 1,500]", "limits.z_um has too many values"),
        ("grbl", "[0, 1000]", "1000", "limits.z_um must be a list"),
        ("grbl", "settle_s = 0.1", "settle_s = 0,1", "(at line 24, column 13)"),
        ("grbl", "settle_s = 0.1", "settle_s = true", "stage: settle_s cannot be true or false"),
        ("grbl", "version = 1", "version = 2", "has version = 2"),
        ("grbl", "version = 1", "", "states no version"),
        ("grbl", "[loading]", "[scan]\ntarget = 5\n[loading]", "did you mean target_cells?"),
        ("grbl", "[loading]", "[scan]\ntarget_cells = 0\n[loading]", "scan: target_cells is 0"),
        (
            "grbl",
            "[loading]",
            '[light]\ndriver = "sangaboard"\n[loading]',
            'needs stage.driver = "sangaboard"',
        ),
        (
            "grbl",
            "[loading]",
            '[mqtt]\nhots = "x"\n[loading]',
            "mqtt: unknown key 'hots'; did you mean host?",
        ),
        ("gpio-steppers", "step_pin = 22", "step_pin = 18", "GPIO pin 18 is used twice"),
        ("gpio-steppers", "step_pin = 22", "step_pin = 37", "stage.y.step_pin: input should be less than"),
        ("gpio-steppers", "dir_pin = 23", "", "stage.y: give either step_pin and dir_pin, or coil_pins"),
        ("gpio-steppers", "endstop_pin = 6", "", "all three axes, or to none"),
        ("gpio-steppers", "travel_um = 25000", "", "needs travel_um"),
        ("gpio-steppers", "steps_per_s = 800", "steps_per_s = 4000", "less than or equal to 1000"),
        ("gpio-steppers", "[limits]", "[service]\nbutton_pin = 5\n[limits]", "GPIO pin 5 is used twice"),
        ("manual", '"manual"', '"simulated"', "simulated and real parts cannot be mixed"),
        ("manual", '"manual"', '"grbl"\nport = "p"', "needs a [limits] table"),
        ("manual", '"/dev/video0"', '"a\\u0000b"', "camera.device"),
        ("simulated", "version = 1", "version = 1\nlight = 3", "light must be a table"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(load, name, old, new, message):
    assert old in profile(name)
    with pytest.raises(ConfigError) as refusal:
        load(profile(name).replace(old, new, 1))
    assert message in str(refusal.value)
    assert "rig.toml" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version = 1".encode("utf-16"), "save it as UTF-8"),
        ("# µm".encode("cp1252"), "save it as UTF-8"),
        (b"#" * 1_000_001, "larger than"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
        (b"", "states no version"),
    ],
    ids=["utf-16", "cp1252", "huge", "deep", "empty"],
)
def test_what_is_no_rig_file_is_named(load, content, message):
    with pytest.raises(ConfigError, match=message):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read .*none\.toml: No such file"):
        load_config(tmp_path / "none.toml")


VALUES = [
    "-1",
    "0",
    "1e308",
    "nan",
    '""',
    '"x"',
    "true",
    "[]",
    "[1]",
    "{}",
    "{driver = 1}",
    "2020-01-01",
    "9" * 30,
]


@given(st.sampled_from(PROFILES), st.sampled_from(VALUES), st.data())
def test_any_value_anywhere_is_read_or_refused_cleanly(tmp_path_factory, path, value, data):
    text = path.read_text(encoding="utf-8")
    line = data.draw(st.sampled_from(list(re.finditer(r"(?m)^\w+ = (.*)", text))))
    changed = tmp_path_factory.getbasetemp() / "changed.toml"
    changed.write_text(text[: line.start(1)] + value + text[line.end(1) :], encoding="utf-8")
    try:
        outcome = load_config(changed).version
    except ConfigError as error:
        outcome = len(str(error).splitlines())
    assert outcome == 1


def test_paths_start_from_the_rig_file_and_settings_cannot_change(load, tmp_path):
    config = load('state_dir = "state"\nmodel = "~/a.lkm"\n' + profile("manual"))
    assert (config.state_dir, config.model) == (tmp_path / "state", Path.home() / "a.lkm")
    with pytest.raises(ValueError, match="frozen"):
        config.optics.magnification = 100


def test_the_depth_of_field_follows_the_objective_unless_given(load):
    assert load(profile("openflexure-40x")).scan.depth_of_field_um == 1.0
    assert load(profile("openflexure-100x")).scan.depth_of_field_um == 0.4
    assert load(profile("openflexure-100x") + "[scan]\ndepth_of_field_um = 0.6").scan.depth_of_field_um == 0.6


def test_the_manual_names_every_key_and_its_example_loads(load):
    page = (ROOT / "docs/config.md").read_text(encoding="utf-8")
    for module in (cameras, rig, stages):
        for table in vars(module).values():
            if isinstance(table, type) and issubclass(table, Section) and table.__module__ == module.__name__:
                assert [key for key in table.model_fields if not re.search(rf"[`\[.]{key}[`\]]", page)] == []
    example = load(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert example.stage.driver == "sangaboard"
