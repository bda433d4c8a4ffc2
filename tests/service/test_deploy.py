import dataclasses
import hashlib
import json
import stat
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from brokers import wait_until
from devices import DEVICE, device, rig_file, schema
from leukoscope.errors import ModelError
from leukoscope.model import file as model_file
from leukoscope.model.classifier import Model, load_model
from leukoscope.service.deploy import envelope
from leukoscope.service.deploy.envelope import public_key_text, seal, unseal
from leukoscope.service.deploy.models import InstalledModels
from leukoscope_trainer import deployment
from leukoscope_trainer.cli.main import main
from pages import desk, stored_slide
from pictures import save_classes

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))


@pytest.fixture(scope="module")
def shipped():
    return load_model()


@pytest.fixture(scope="module")
def new_model(shipped):
    return renamed(shipped, "new")


@pytest.fixture
def key_file(tmp_path, capsys):
    path = tmp_path / "key.pem"
    assert main(["deploy", "--new-key", "--key", str(path)]) == 0
    capsys.readouterr()
    return path


def trusting(key_file):
    return {"trusted_keys": [public_key_text(deployment.load_key(key_file))]}


def run_deploy(capsys, mosquitto, key_file, what, *devices):
    words = [str(what), "--key", str(key_file), "--broker", mosquitto.address, "--json", "--device", *devices]
    status = main(["deploy", *words])
    return status, {line["device"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}


def test_a_key_is_private_and_never_replaced(key_file, capsys):
    before = key_file.read_bytes()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert main(["deploy", "--new-key", "--key", str(key_file)]) == 1
    assert key_file.read_bytes() == before
    assert main(["deploy", "--show-key", "--key", str(key_file)]) == 0
    assert trusting(key_file)["trusted_keys"][0] in capsys.readouterr().out


def test_deploy_restart_and_roll_back(tmp_path, mosquitto, client, key_file, capsys, shipped, new_model):
    (path := tmp_path / "new.lkm").write_bytes(new_model)
    new_id = Model.from_bytes(new_model, "new").identity["id"]
    rig = rig_file(tmp_path, mosquitto, deploy=trusting(key_file))
    with device(rig) as service:
        for _ in range(2):
            status, outcomes = run_deploy(capsys, mosquitto, key_file, path, DEVICE)
            assert (status, outcomes[DEVICE]["detail"]) == (0, new_id)
        assert client.last("state")["model"]["id"] == new_id
    wait_until(lambda: client.last("availability") == "offline")

    with device(rig) as service:
        client.wait_online()
        assert client.scan()["model"]["id"] == new_id
        assert run_deploy(capsys, mosquitto, key_file, "--rollback", DEVICE)[0] == 0
        assert service.controller.status().model == shipped.identity
        status, outcomes = run_deploy(capsys, mosquitto, key_file, "--rollback", DEVICE)
        assert (status, outcomes[DEVICE]["detail"]) == (1, "there is no previous model")


def test_a_scan_under_way_keeps_its_model(tmp_path, mosquitto, client, shipped, new_model):
    rig = rig_file(
        tmp_path, mosquitto, deploy={"trusted_keys": [public_key_text(KEY)]}, simulator={"real_time": True}
    )
    with device(rig):
        client.wait_online()
        result_id = client.ask("start", target=5000)["result_id"]
        order = seal(KEY, "o", DEVICE, client.last("challenge")["challenge"], new_model)
        schema("model").validate(json.loads(order.partition(b"\n")[0]))
        assert client.ask_raw(order, "model")["model"] != shipped.identity
        assert client.ask("cancel")["stopped"]
        assert client.result(result_id)["model"] == shipped.identity


def test_a_bad_order_leaves_the_old_model_running(
    tmp_path, mosquitto, client, shipped, new_model, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 3)
        later_format = dataclasses.replace(shipped.file, graphs={}).to_bytes()
    other_classes = dataclasses.replace(shipped.file, classes=("a", "b", "c")).to_bytes()

    def order(model=new_model, key=KEY, to=DEVICE):
        return seal(key, "o", to, client.last("challenge")["challenge"], model)

    def refusal(payload):
        reply = client.ask_raw(payload, "model")
        assert (reply["status"], service.controller.status().model) == ("refused", shipped.identity)
        return reply["reason"]

    with device(rig_file(tmp_path, mosquitto, deploy={"trusted_keys": [public_key_text(KEY)]})) as service:
        client.last("challenge")
        assert "not a signed model" in refusal(b"hello")
        assert "not by a key" in refusal(order(b"x", key=Ed25519PrivateKey.generate()))
        assert "not by a key" in refusal(order(None).replace(b"rollback", b"install"))
        assert "for the device other" in refusal(order(b"x", to="other"))
        assert "were signed" in refusal(order()[:1000])
        assert "not the one that was signed" in refusal(order()[:-1] + b"!")
        assert "model format 3" in refusal(order(later_format))
        assert "damaged" in refusal(order(other_classes))
        with monkeypatch.context() as patch:
            patch.setattr(envelope, "MAX_MODEL_BYTES", 100)
            assert "a model may have 100" in refusal(order(b"x" * 2000))

        genuine = order()
        assert client.ask_raw(genuine, "model")["status"] == "ok"
        assert client.ask_raw(order(None), "model")["status"] == "ok"
        assert "replayed" in refusal(genuine)
        client.wait_online()
        assert client.scan()["model"] == shipped.identity


@given(st.data())
def test_no_changed_byte_gets_another_model_through(data):
    sealed = bytearray(seal(KEY, "o", DEVICE, "challenge", b"a model"))
    sealed[data.draw(st.integers(0, len(sealed) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        opened = unseal(bytes(sealed), [public_key_text(KEY)], DEVICE, "challenge")
    except ModelError:
        return
    # Base64 has spare bits, so a changed signature can still be the same signature.
    assert opened == ("install", b"a model")


def test_a_damaged_installed_model_is_a_fault_that_a_rollback_mends(tmp_path, shipped, new_model):
    InstalledModels(tmp_path, None).install(new_model)
    next(tmp_path.glob("models/*.lkm")).write_bytes(new_model[:100])
    models = InstalledModels(tmp_path, None)
    with pytest.raises(ModelError, match="damaged"):
        models.current()
    assert models.roll_back().identity == shipped.identity
    assert not list(tmp_path.glob("models/*.lkm"))


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.acceptance)])
def test_one_deploy_updates_every_device(
    tmp_path, mosquitto, client, key_file, capsys, new_model, count, monkeypatch
):
    (path := tmp_path / "new.lkm").write_bytes(new_model)
    names = [f"bench-{number}" for number in range(count)]
    with ExitStack() as running:
        rigs = [rig_file(tmp_path, mosquitto, name, deploy=trusting(key_file)) for name in names]
        for rig in rigs:
            running.enter_context(device(rig))
        running.enter_context(device(rig_file(tmp_path, mosquitto, "keyless")))
        for name in names:
            client.last("challenge", name)
        monkeypatch.setattr(deployment, "_ROLL_CALL_S", 2.0)

        status, outcomes = run_deploy(capsys, mosquitto, key_file, path, "keyless", *names)

        assert (status, outcomes.pop("keyless")["status"]) == (1, "offline")
        new_id = Model.from_bytes(new_model, "new").identity["id"]
        assert {name: outcome["detail"] for name, outcome in outcomes.items()} == dict.fromkeys(names, new_id)
        for name in names:
            client.wait_online(name)
            client.connection.publish(f"leukoscope/{name}/command", '{"id": "1", "command": "start"}', qos=1)
        assert {client.last("result", name)["model"]["id"] for name in names} == {new_id}


def test_rollback_reaches_the_shipped_model_past_any_number_of_deploys(tmp_path, shipped):
    models = InstalledModels(tmp_path, None)
    deployed = [models.install(renamed(shipped, number)).identity for number in range(6)]
    assert [models.roll_back().identity for _ in range(5)] == [*deployed[-2:0:-1], shipped.identity]


def test_the_first_releases_choice_of_models_is_kept(tmp_path, shipped):
    files = {hashlib.sha256(data := renamed(shipped, number)).hexdigest(): data for number in range(2)}
    (tmp_path / "models").mkdir()
    for name, data in files.items():
        (tmp_path / f"models/{name}.lkm").write_bytes(data)
    current, previous = files
    (tmp_path / "models/choice.json").write_text(
        json.dumps({"version": 1, "current": current, "previous": previous})
    )
    models = InstalledModels(tmp_path, None)
    reached = [model.identity["id"] for model in (models.current(), models.roll_back(), models.roll_back())]
    assert reached == [current[:16], previous[:16], shipped.identity["id"]]


def renamed(model, name):
    return dataclasses.replace(model.file, card={"name": name}).to_bytes()


def test_a_bad_model_is_refused_on_the_devices_own_cells(
    tmp_path, mosquitto, client, key_file, capsys, shipped
):
    swap = {"eosinophil": "monocyte", "monocyte": "eosinophil"}
    swapped = dataclasses.replace(
        shipped.file, classes=tuple(swap.get(name, name) for name in shipped.classes)
    )
    (tmp_path / "swapped.lkm").write_bytes(swapped.to_bytes())
    guessing = dataclasses.replace(shipped.file, card={"held_out_accuracy": 0.1})
    (tmp_path / "guessing.lkm").write_bytes(guessing.to_bytes())
    (tmp_path / "as-good.lkm").write_bytes(renamed(shipped, "new"))
    two = save_classes(tmp_path / "two", ["lymphocyte", "neutrophil"], 6)
    assert main(["fit", str(two), "--out", str(tmp_path / "two.lkm")]) == 0
    capsys.readouterr()

    with device(rig_file(tmp_path, mosquitto, deploy=trusting(key_file))) as service:
        store = service.controller.store
        desk(store, stored_slide(store, ["eosinophil", "monocyte", "neutrophil"] * 6)[0]).sign()
        for name, cause in (
            ("swapped", "18 reviewed cells"),
            ("two", "lacks classes"),
            ("guessing", "only 10%"),
        ):
            status, outcomes = run_deploy(capsys, mosquitto, key_file, tmp_path / f"{name}.lkm", DEVICE)
            assert (status, service.controller.status().model) == (1, shipped.identity)
            assert cause in outcomes[DEVICE]["detail"]
        assert run_deploy(capsys, mosquitto, key_file, tmp_path / "as-good.lkm", DEVICE)[0] == 0
