"""The service's cancel latency, idle CPU and memory, on the virtual microscope and a real Mosquitto.

`--full` takes more samples. The exit status says whether every target was met.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from brokers import Mosquitto, wait_until
from devices import Client, Served, device, rig_file
from leukoscope.service.deploy.envelope import public_key_text
from leukoscope.service.mqtt.embedded_broker import free_port


def cancel_latencies_ms(folder, trials, command, **arguments):
    """From publishing a cancel to the stage's last motion. The flexure rig's moves last seconds."""
    rng, latencies = random.Random(0), []
    simulator = {"rig": "flexure", "real_time": True}
    with (
        Mosquitto(folder) as mosquitto,
        Client(mosquitto.broker) as client,
        device(rig_file(folder, mosquitto, simulator=simulator)) as service,
    ):
        client.wait_online()
        stage = service.instruments[0].stage

        def is_crossing():
            before = stage.position()
            time.sleep(0.02)
            return stage.position()[:2] != before[:2]

        for _ in range(trials):
            client.send(command, **arguments)
            wait_until(is_crossing)
            time.sleep(rng.uniform(0, 0.3))
            wait_until(is_crossing)
            sent_s = time.perf_counter()
            client.send("cancel")
            still_s, was_moving = sent_s, True
            while was_moving or service.controller.status().state != "idle":
                is_moving = stage.is_moving()
                if was_moving or is_moving:
                    still_s = time.perf_counter()
                was_moving = is_moving
                time.sleep(0.001)
            latencies.append(1000 * (still_s - sent_s))
    return latencies


def cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def idle_and_memory(folder, idle_s, scans):
    """The percent of a core at rest, and the memory after each scan, with every part switched on."""
    with Mosquitto(folder) as mosquitto:
        keys = [public_key_text(Ed25519PrivateKey.generate())]
        web = {"enabled": True, "port": free_port()}
        with Served(rig_file(folder, mosquitto, web=web, deploy={"trusted_keys": keys})) as served:
            pid, memory_mb = served.process.pid, []
            for _ in range(scans):
                served.notices()
                with Client(mosquitto.broker) as client:
                    client.wait_online()
                    assert client.scan()["status"] == "complete"
                memory_mb.append(resident_mb(pid))
            before_s = cpu_s(pid)
            for _ in range(idle_s):
                served.notices()
                time.sleep(1)
            return 100 * (cpu_s(pid) - before_s) / idle_s, memory_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    trials, idle_s = (15, 60) if parser.parse_args().full else (3, 10)
    rows = []
    for doing, command, arguments in (("move", "move", {"x_um": 400}), ("scan", "start", {"target": 5000})):
        with tempfile.TemporaryDirectory() as folder:
            ms = cancel_latencies_ms(Path(folder), trials, command, **arguments)
        measured = f"median {statistics.median(ms):.0f} ms, worst {max(ms):.0f} ms of {trials}"
        rows.append(
            (f"Cancel by MQTT during a {doing}, simulated stage", "≤ 200 ms", measured, max(ms) <= 200)
        )
    with tempfile.TemporaryDirectory() as folder:
        idle_percent, memory_mb = idle_and_memory(Path(folder), idle_s, scans=200)
    rows.append((f"Idle CPU over {idle_s} s", "< 1%", f"{idle_percent:.2f}% of a core", idle_percent < 1))
    # Caches and the allocator take some 50 scans to fill, so a leak shows in the second half.
    # Without any leak, fragmentation moves that half by up to 2 MB.
    mb = [statistics.median(memory_mb[scan - 9 : scan]) for scan in (20, 100, 200)]
    measured = ", ".join(f"{value:.1f} MB" for value in mb)
    rows.append(("Memory at scans 20, 100 and 200", "last two within 4 MB", measured, mb[2] - mb[1] < 4))

    print("| Measure | Target | Measured | Met |\n|---|---|---|---|")
    for *cells, met in rows:
        print("|", " | ".join(cells), "|", "yes" if met else "NO", "|")
    return 0 if all(met for *_, met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
