"""The installer, the unit and `leukoscope-device`, in Debian with real apt, pip and systemd.

The microscope is the virtual one.
"""

import io
import json
import shutil
import subprocess
import tarfile
import urllib.error
import urllib.request
import zipfile
from contextlib import contextmanager

import pytest

import needs
from brokers import Mosquitto, wait_until
from devices import DEVICE, REPOSITORY, Client
from installation.machine import booted
from installation.pi_stand_ins import make_like_a_pi
from leukoscope.config.broker import Broker
from leukoscope.service.mqtt.embedded_broker import free_port
from leukoscope.service.web.guards import OWN_HEADER

pytestmark = pytest.mark.acceptance

RELEASES = ["bookworm", "trixie"]
FIRST_RELEASE = "d1c0e6e"
PASSWORD = "the broker's secret"
PATIENCE_S = 900
BROKER = "listener {port} 127.0.0.1\npassword_file {folder}/../passwords\n"
RIG = """version = 1
camera = {{ driver = "simulated" }}
stage = {{ driver = "simulated" }}
simulator = {{ rig = "small", white_cells_per_mm2 = 400, real_time = true }}
scan = {{ target_cells = 5 }}
web = {{ port = {page_port} }}
"""


class Device:
    """A machine, as its owner `pi` uses it, with a broker that demands a password."""

    def __init__(self, machine, mosquitto, client):
        self.machine, self.client = machine, client
        self._broker_port, self._page_port = mosquitto.port, free_port()
        self.home = machine.root / "home/pi"
        (self.home / "rig.toml").write_text(RIG.format(page_port=self._page_port))
        # Only what git knows of, so that no venv is copied; edits that are not yet committed count.
        listed = subprocess.check_output(
            ["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=REPOSITORY
        )
        for name in filter(lambda name: (REPOSITORY / name).is_file(), listed.decode().split("\0")):
            (copy := self.home / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy)

    def attempt(self, script, stdin=""):
        self.machine.write("/run/script", script)
        return self.machine.attempt("cd /home/pi; runuser -u pi -- bash -e /run/script", stdin)

    def run(self, script, stdin=""):
        done = self.attempt(script, stdin)
        assert done.returncode == 0, f"{script}\n{(done.stdout + done.stderr)[-3000:]}\n{self.log()[-3000:]}"
        return done.stdout.strip()

    def join_broker(self):
        table = (
            f'[mqtt]\nhost = "127.0.0.1"\nport = {self._broker_port}\ndevice = "{DEVICE}"\nusername = "lab"\n'
        )
        self.run("sudo tee -a /etc/leukoscope/rig.toml", table)
        self.run("sudo tee /etc/leukoscope/mqtt-password; sudo systemctl restart leukoscope", PASSWORD)

    def unit(self, name):
        return self.machine.run(f"systemctl show leukoscope --value -p {name}")

    def log(self):
        return self.machine.run("journalctl -u leukoscope -o cat")

    def page(self, path, body=None):
        headers = {OWN_HEADER: "1", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._page_port}{path}", body and json.dumps(body).encode(), headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=60
        ) as response:
            return json.load(response)

    def send(self, command, **arguments):
        wait_until(lambda: self.client.heard("availability")[-1:] == ["online"], PATIENCE_S)
        self.client.send(command, **arguments)

    def result(self, sample_id):
        heard = wait_until(
            lambda: [each for each in self.client.heard("result") if each["sample_id"] == sample_id],
            PATIENCE_S,
        )
        return heard[-1]

    def files_not_the_services(self):
        return self.machine.run("find /var/lib/leukoscope ! -user leukoscope")


@contextmanager
def bare_device(release, folder):
    architecture = subprocess.check_output([needs.program("dpkg"), "--print-architecture"], text=True).strip()
    subprocess.run(
        [needs.program("mosquitto_passwd"), "-c", "-b", folder / "passwords", "lab", PASSWORD], check=True
    )
    with (
        Mosquitto(folder, BROKER) as mosquitto,
        Client(Broker("127.0.0.1", mosquitto.port, username="lab", password=PASSWORD)) as client,
        booted(release, architecture, folder) as machine,
    ):
        make_like_a_pi(machine)
        yield Device(machine, mosquitto, client)


@pytest.fixture(scope="module", params=RELEASES)
def device(request, tmp_path_factory):
    with bare_device(request.param, tmp_path_factory.mktemp(request.param)) as device:
        assert "Leukoscope is running" in device.run("sudo new/systemd/install.sh rig.toml")
        device.join_broker()
        yield device


def test_the_service_runs_confined_as_its_own_user_on_apts_numpy(device):
    pid = device.unit("MainPID")
    status = dict(line.split(":", 1) for line in device.machine.run(f"cat /proc/{pid}/status").splitlines())
    assert set(status["Uid"].split()) == {device.run("id -u leukoscope")}
    assert (int(status["CapBnd"], 16), int(status["NoNewPrivs"])) == (0, 1)
    # systemd-nspawn filters system calls too.
    filters = int(device.machine.run("grep Seccomp_filters /proc/1/status | cut -f2"))
    assert int(status["Seccomp_filters"]) > filters
    groups = device.run("getent group video render gpio dialout | cut -d: -f3").split()
    assert len(groups) == 4
    assert set(groups) < set(status["Groups"].split())
    assert device.machine.attempt(f"nsenter -m -t {pid} touch /etc/written").returncode == 1
    assert "/usr/lib/python3/dist-packages/numpy/" in device.machine.run(f"cat /proc/{pid}/maps")


def test_the_service_scans_and_reports_with_the_password_that_systemd_hands_it(device):
    device.send("start", sample_id="by-mqtt")
    result = device.result("by-mqtt")
    assert (result["status"], result["total"] >= 5) == ("complete", True)
    assert device.page(f"/scans/{result['id']}/report.json")["counts"] == result["counts"]
    assert "Traceback" not in device.log()


def test_a_scan_at_the_terminal_leaves_its_report_with_the_caller(device):
    device.run("mkdir 'my reports'; echo mine >notes.csv")
    command = "sudo leukoscope-device scan --json --sample-id 'at terminal' --report"
    result = json.loads(device.run(f"{command} 'my reports/a.json'"))
    assert json.loads(device.run("cat 'my reports/a.json'"))["id"] == result["id"]
    assert device.result("at terminal")["status"] == "complete"
    refusal = device.attempt(f"{command}=notes.csv")
    assert (refusal.returncode, "will not be replaced" in refusal.stderr) == (2, True)
    assert device.run("cat notes.csv") == "mine"
    assert (device.unit("ActiveState"), device.files_not_the_services()) == ("active", "")


def test_doctor_passes_and_its_bug_report_holds_the_journal_without_sample_ids(device):
    device.run("sudo leukoscope-device calibrate")
    device.send("start", sample_id="H-4711")
    device.result("H-4711")
    device.send("resend", id="H-4712", result_id="H-4711")
    wait_until(lambda: "H-4712" in device.log())

    device.run("sudo leukoscope-device doctor --report bug.zip; test -O bug.zip", "y\n")

    with zipfile.ZipFile(device.home / "bug.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    summary = json.loads(files["bug-report.json"])
    assert (summary["ok"], summary["left_out"], len(summary["sweep"])) == (True, {}, 17)
    assert b"INFO ready" in files["log.txt"]
    assert not [name for name, data in files.items() if b"H-471" in data or PASSWORD.encode() in data]


def test_the_watchdog_restarts_a_frozen_service_and_its_scan_is_not_lost(device):
    fed = device.unit("WatchdogTimestampMonotonic")
    wait_until(lambda: device.unit("WatchdogTimestampMonotonic") != fed)
    pid, restarts = device.unit("MainPID"), int(device.unit("NRestarts"))
    device.send("start", sample_id="frozen", target=10_000)
    wait_until(lambda: (device.page("/api/status")["progress"] or {}).get("cells"), PATIENCE_S)

    device.machine.run(f"kill -STOP {pid}")

    result = device.result("frozen")
    assert (result["status"], result["total"] > 0) == ("incomplete", True)
    assert int(device.unit("NRestarts")) == restarts + 1
    assert "Failed with result 'watchdog'" in device.log()
    assert "in supervise" in device.log(), "the log must show where each thread stood"
    assert device.machine.run("find /var/lib/leukoscope -name 'core*'") == ""
    device.send("start", sample_id="afterwards")
    assert device.result("afterwards")["status"] == "complete"


def test_a_shutdown_closes_the_scan_and_the_next_boot_starts_the_service(device):
    device.send("start", sample_id="shut down", target=10_000)
    wait_until(lambda: device.page("/api/status")["progress"], PATIENCE_S)

    device.machine.stop()
    device.machine.start()

    assert device.unit("ActiveState") == "active"
    result = device.result("shut down")
    assert (result["status"], result["reason"]) == ("incomplete", "the service was stopped")


def test_a_backup_brings_an_emptied_card_back_to_work(device):
    device.run("sudo leukoscope-device calibrate")
    device.send("start", sample_id="backed up")
    before = device.result("backed up")
    device.run("sudo leukoscope-device backup 'my backup.zip'")
    assert device.run("stat -c '%U %a' 'my backup.zip'") == "pi 600"
    assert device.files_not_the_services() == ""
    device.machine.run(
        "systemctl stop leukoscope; rm -r /var/lib/leukoscope; cp /home/pi/rig.toml /etc/leukoscope/rig.toml;"
        "truncate -s 0 /etc/leukoscope/mqtt-password; systemctl start leukoscope"
    )

    device.run("sudo leukoscope-device restore 'my backup.zip' --replace")

    assert device.page(f"/scans/{before['id']}/report.json")["counts"] == before["counts"]
    device.machine.run("ls /var/lib/leukoscope/calibration-small.json; rm -r /var/lib/leukoscope/replaced-*")
    assert device.files_not_the_services() == ""
    device.send("start", sample_id="restored")
    assert device.result("restored")["sequence"] > before["sequence"] + 1


def test_doctor_names_the_damaged_store_that_keeps_the_service_from_starting(device):
    store = "/var/lib/leukoscope/results.sqlite3"
    device.machine.run(f"systemctl stop leukoscope; cp -p {store} /root/sound; truncate -s 0 {store}")
    assert device.attempt("sudo systemctl start leukoscope").returncode == 1

    verdict = device.attempt("sudo leukoscope-device doctor")

    device.machine.run(f"systemctl stop leukoscope; cp -p /root/sound {store}; systemctl start leukoscope")
    assert (verdict.returncode, "FAILED  store" in verdict.stdout) == (1, True)


@pytest.mark.parametrize("release", RELEASES)
def test_an_upgrade_from_the_first_release_keeps_everything_and_a_refused_one_changes_nothing(
    release, tmp_path
):
    with bare_device(release, tmp_path) as device:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(archive)) as source:
            source.extractall(device.home / "old", filter="data")
        # That release's installer stops where no udev runs, as in a container.
        device.run("sudo ln -s /bin/true /usr/local/sbin/udevadm; sudo old/systemd/install.sh rig.toml")
        device.run("sudo rm /usr/local/sbin/udevadm; sudo leukoscope-device calibrate")
        scan = json.loads(device.run("sudo leukoscope-device scan --json --sample-id old"))
        device.page(f"/api/scans/{scan['id']}/sign", {"version": 0, "reviewer": "Reviewer A"})
        signed = device.page(f"/scans/{scan['id']}/report.json")
        device.run("sudo leukoscope-device users add 'Reviewer A'", "a long password\n")
        device.join_broker()
        digests = "sudo sh -c 'sha256sum /etc/leukoscope/* /var/lib/leukoscope/calibration-*'"
        kept, pid, venv = (
            device.run(digests),
            device.unit("MainPID"),
            device.run("readlink /opt/leukoscope/current"),
        )

        device.run("echo 'typo = 1' | sudo tee -a /etc/leukoscope/rig.toml")
        refusal = device.attempt("sudo new/systemd/install.sh")
        assert (refusal.returncode, "so it was not put in place" in refusal.stderr) == (1, True)
        assert (device.unit("MainPID"), device.run("ls /opt/leukoscope").split()) == (pid, ["current", venv])

        device.run("sudo sed -i '$d' /etc/leukoscope/rig.toml; sudo new/systemd/install.sh")

        assert device.run(digests) == kept
        assert (
            device.run(f"readlink /opt/leukoscope/current; ls /opt/leukoscope | grep -c {venv} || true")[-1]
            == "0"
        )
        device.run("cmp new/systemd/leukoscope.service /etc/systemd/system/leukoscope.service")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            device.page("/api/status")
        device.send("resend", result_id=scan["id"])
        resent = device.result("old")
        assert (resent["review"], resent["revision"], resent["counts"]) == ("signed", 1, signed["counts"])
        device.send("start", sample_id="new")
        assert device.result("new")["status"] == "complete"
        assert device.run("sudo leukoscope-device users list") == "Reviewer A"
        device.run("sudo leukoscope-device doctor; sudo leukoscope-device export cells; ls cells/*/*.png")
        assert device.files_not_the_services() == ""
