"""The rig file's rules, and the shipped Mosquitto files under a real broker with TLS."""

import dataclasses
import subprocess

import pytest

import needs
from brokers import Mosquitto
from certificates import write_certificate
from devices import DEVICE, REPOSITORY, Client, device, rig_file
from leukoscope.config.broker import Broker, BrokerError, read_password
from leukoscope.config.file import load_config
from leukoscope.errors import ConfigError
from leukoscope.service.deploy.envelope import public_key_text
from leukoscope.service.mqtt.connection import Connection
from leukoscope.service.mqtt.subscriber import Subscriber
from leukoscope_trainer.deployment import create_key, deploy

SHIPPED = REPOSITORY / "firmware_config/mosquitto"
USERS = (DEVICE, "other", "viewer", "dashboard", "deployer")


def mqtt_table(tmp_path, **keys):
    """Only ever parsed: nothing here connects."""
    return load_config(rig_file(tmp_path, mqtt={"device": DEVICE, **keys})).mqtt


@pytest.mark.parametrize(
    ("keys", "tls", "port"),
    [
        ({"host": "broker.example"}, True, 8883),
        ({"host": "broker.example", "waive_tls": True}, False, 1883),
        ({"host": "localhost"}, False, 1883),
        ({"host": "::1", "ca_file": "ca.crt"}, True, 8883),
    ],
)
def test_tls_is_on_unless_on_loopback_or_waived(tmp_path, keys, tls, port):
    broker = mqtt_table(tmp_path, **keys).broker()
    assert (broker.tls, broker.port) == (tls, port)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"host": "broker.example", "tls": False}, "needs TLS unless waive_tls"),
        ({"host": "localhost:1883"}, "the port has a key of its own"),
        ({"host": ""}, "mqtt.host"),
        ({"host": "localhost", "device": "a/#"}, "mqtt.device"),
        ({"host": "localhost", "tls": False, "ca_file": "ca.crt"}, "TLS is off"),
        ({"host": "localhost", "password_file": "secret"}, "needs a username"),
    ],
)
def test_an_unsafe_or_mistaken_table_is_refused(tmp_path, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        mqtt_table(tmp_path, **keys)


def test_a_trusted_key_must_be_a_public_key(tmp_path):
    with pytest.raises(ConfigError, match="--show-key"):
        load_config(rig_file(tmp_path, deploy={"trusted_keys": ["c2hvcnQ="]}))


@pytest.mark.parametrize("saved", [b"p w", b"p w\n", b"p w\r\n", b"\xef\xbb\xbfp w\r\n\r\n"])
def test_a_password_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved)
    assert read_password(tmp_path / "password") == "p w"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    (folder / "passwords").write_text("".join(f"{user}:{user}-secret\n" for user in USERS))
    subprocess.run([needs.program("mosquitto_passwd"), "-U", folder / "passwords"], check=True)
    ca_file = write_certificate(folder, "broker")
    config = (SHIPPED / "leukoscope.conf").read_text()
    for shipped, ours in {
        "listener 8883": "listener {port} 127.0.0.1",
        "/etc/mosquitto/leukoscope.acl": str(SHIPPED / "leukoscope.acl"),
        "/etc/mosquitto/certs": str(folder),
        "/etc/mosquitto": str(folder),
        "/var/lib/mosquitto": "{folder}",
        "log_dest syslog": "",
    }.items():
        assert shipped in config
        config = config.replace(shipped, ours)
    with Mosquitto(folder, config) as mosquitto:
        mosquitto.ca_file = ca_file
        mosquitto.login = lambda user: Broker(
            "localhost", mosquitto.port, True, ca_file, user, f"{user}-secret", "5"
        )
        yield mosquitto


def test_a_device_works_under_the_shipped_rules_with_systemds_credential(tmp_path, secured, monkeypatch):
    (tmp_path / "mqtt-password").write_text(f"{DEVICE}-secret\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    key = create_key(tmp_path / "key.pem")
    mqtt = {"host": "localhost", "ca_file": str(secured.ca_file), "username": DEVICE, "home_assistant": True}
    rig = rig_file(tmp_path, secured, mqtt=mqtt, deploy={"trusted_keys": [public_key_text(key)]})
    dashboard = secured.login("dashboard")
    with Client(dashboard) as client, Subscriber(dashboard, "homeassistant/#") as assistant, device(rig):
        client.wait_online()
        assert client.scan()["status"] == "complete"
        assert next(assistant.messages(30)).topic == f"homeassistant/device/{DEVICE}/config"
        (outcome,) = deploy(secured.login("deployer"), key, [DEVICE], None, 30)
        assert outcome.detail == "there is no previous model"


@pytest.mark.parametrize(
    ("user", "leaf"),
    [
        ("other", "result"),
        ("other", "command"),
        ("viewer", "command"),
        ("dashboard", "model"),
        ("deployer", "command"),
    ],
)
def test_the_shipped_rules_keep_each_user_to_its_own_topics(secured, user, leaf):
    connection = Connection(secured.login(user))
    connection.open()
    with pytest.raises(BrokerError, match="Not authorized"):
        connection.deliver(f"leukoscope/{DEVICE}/{leaf}", "{}")
    connection.close()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": "wrong"}, "refused the connection: Not authorized"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"host": "127.0.0.1"}, "mismatch"),
        ({"tls": False}, "agree on TLS"),
    ],
)
def test_a_wrong_password_or_certificate_is_named(secured, change, cause):
    with pytest.raises(BrokerError, match=cause):
        Connection(dataclasses.replace(secured.login("viewer"), **change)).open()
