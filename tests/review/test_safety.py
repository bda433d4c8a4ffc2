"""Every request here goes to the test's own application or loopback server."""

import datetime
import http.client
import io
import json
import socket
import ssl
import tracemalloc
from urllib.parse import quote, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from devices import rig_file
from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.config.web import WebSection
from leukoscope.errors import ConfigError
from leukoscope.service.web import sessions
from leukoscope.service.web.guards import OWN_HEADER, is_our_name
from leukoscope.service.web.sessions import LockedError, LoginError, Sessions
from leukoscope.store.accounts import Accounts
from pages import paged_device, stored_slide

NAME, PASSWORD = "Reviewer Å", "a long password"


def routes(web, method):
    """An address for every view that takes this method."""
    app = web.application
    values = {
        "scan_id": "x",
        "cell": 1,
        "ending": "html",
        "step": "home",
        "key": "k",
        "number": 1,
        "action": "send",
    }
    return [
        app.url_map.bind("").build(rule.endpoint, {name: values[name] for name in rule.arguments})
        for rule in app.url_map.iter_rules()
        if method in rule.methods and rule.endpoint != "static"
    ]


def test_the_default_is_loopback():
    assert (WebSection().host, WebSection().exposed) == ("127.0.0.1", False)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"host": "0.0.0.0"}, "waive_tls"),
        ({"host": "::"}, "waive_tls"),
        ({"host": "192.0.2.7"}, "waive_tls"),
        ({"host": ""}, "IP address"),
        ({"certificate_file": "c.pem"}, "go together"),
    ],
)
def test_an_unsafe_address_is_refused_in_the_rig_file(tmp_path, table, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(rig_file(tmp_path, web=table))


def test_any_other_address_counts_as_exposed_even_with_tls_waived(tmp_path):
    assert load_config(rig_file(tmp_path, web={"host": "0.0.0.0", "waive_tls": True})).web.exposed


def test_an_exposed_page_does_not_start_without_an_account(tmp_path):
    with (
        pytest.raises(ConfigError, match="users add"),
        paged_device(tmp_path, web={"names": ["lab.example"]}),
    ):
        pass


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"port {port}"), paged_device(tmp_path, web={"port": port}):
            pass


@pytest.mark.parametrize(
    ("host", "on_loopback", "exposed"),
    [
        ("localhost:8642", True, True),
        ("[::1]:8642", True, True),
        ("192.0.2.7:8642", False, True),
        ("LAB.example", False, True),
        (f"{socket.gethostname()}.local", False, True),
        ("other.example:8642", False, False),
        ("127.0.0.1.other.example", False, False),
        ("[", False, False),
        ("", False, False),
    ],
)
def test_only_the_devices_own_names_are_answered(host, on_loopback, exposed):
    assert is_our_name(host, WebSection()) == on_loopback
    assert is_our_name(host, WebSection(names=["Lab.Example"])) == exposed


def test_no_view_answers_a_rebound_name(web):
    for method in ("GET", "POST"):
        for path in routes(web, method):
            assert web.open(path, method=method, headers={"Host": "other.example"}).status_code == 403


def test_no_change_is_taken_from_another_site(web):
    foreign = web.application.test_client()
    assert len(routes(web, "POST")) > 10
    for path in routes(web, "POST"):
        assert foreign.post(path, json={}).status_code == 403
        for origin in ("http://other.example", "http://localhost:1", "null"):
            assert web.post(path, json={}, headers={"Origin": origin}).status_code == 403
        assert "Access-Control-Allow-Origin" not in foreign.options(path).headers
    assert web.post("/api/cancel", headers={"Origin": "http://localhost"}).status_code == 200
    assert web.get("/").headers["X-Frame-Options"] == "DENY"


def test_with_an_account_every_view_needs_a_login_and_the_account_signs(web, controller):
    scan, _ = stored_slide(controller.store, ["neutrophil"])
    Accounts(controller.store.database).put(NAME, PASSWORD)
    for method in ("GET", "POST"):
        for path in set(routes(web, method)) - {"/api/login"}:
            assert web.open(path, method=method).status_code == 401
    cookie = web.post("/api/login", json={"name": "reviewer  å", "password": PASSWORD}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Strict" in cookie
    refused = web.post(f"/api/scans/{scan}/sign", json={"version": 0, "reviewer": "Somebody Else"})
    assert refused.status_code == 409
    assert web.get("/api/status", headers={"X-Leukoscope-User": "Somebody%20Else"}).status_code == 401
    assert web.get("/api/status", headers={"X-Leukoscope-User": quote(NAME)}).status_code == 200
    signed = web.post(f"/api/scans/{scan}/sign", json={"version": 0, "reviewer": NAME})
    assert signed.json["result"]["reviewer"] == NAME
    token = web.get_cookie("leukoscope").value
    web.post("/api/logout")
    web.set_cookie("leukoscope", token)
    assert web.get("/api/status").status_code == 401


def test_wrong_passwords_lock_a_name_for_a_while_and_sessions_end(store):
    accounts, now_s = Accounts(store.database), 0
    accounts.put(NAME, PASSWORD)
    door = Sessions(accounts, always=True, now_s=lambda: now_s)
    for attempt in range(sessions.TRIES_FOR_A_NAME):
        with pytest.raises(LoginError):
            door.log_in(NAME.upper(), "wrong", f"address {attempt}")
    with pytest.raises(LockedError):
        door.log_in(NAME, PASSWORD, "another")
    now_s += sessions.LOCK_S
    token = door.log_in(NAME, PASSWORD, "another")
    assert door.user(token) == NAME
    now_s += sessions.SESSION_S + 1
    with pytest.raises(LoginError):
        door.user(token)


def test_many_names_from_one_address_lock_that_address(store):
    door = Sessions(Accounts(store.database), always=True)
    for attempt in range(sessions.TRIES_FOR_AN_ADDRESS):
        with pytest.raises(LoginError):
            door.log_in(f"name {attempt}", "wrong", "one")
    with pytest.raises(LockedError):
        door.log_in("another name", "wrong", "one")


def test_accounts_are_managed_beside_a_running_page(store, tmp_path, monkeypatch, capsys):
    def users(*words, password=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
        return main(["users", *words, "--config", str(rig_file(tmp_path))])

    door = Sessions(Accounts(store.database), always=True)
    assert users("add", NAME, password="short") == 1
    assert users("add", NAME, password=PASSWORD) == 0
    assert capsys.readouterr().out == f"{NAME}\n"
    assert not any(PASSWORD.encode() in file.read_bytes() for file in store.database.path.parent.iterdir())
    with pytest.raises(LoginError):
        door.log_in("nobody", PASSWORD, "here")
    for password, change in ((PASSWORD, "add"), ("another password", "remove")):
        token = door.log_in(NAME, password, "here")
        assert users(change, NAME, password="another password") == 0
        with pytest.raises(LoginError):
            door.user(token)
    assert users("remove", NAME) == 1


def test_the_page_stays_locked_when_the_last_account_goes_until_it_is_unlocked(
    web, controller, tmp_path, capsys
):
    def users(*words):
        return main(["users", *words, "--config", str(rig_file(tmp_path))])

    Accounts(controller.store.database).put(NAME, PASSWORD)
    assert users("unlock") == 1
    assert users("remove", NAME) == 0
    assert "locked" in capsys.readouterr().err
    for password in (PASSWORD, ""):
        assert web.post("/api/login", json={"name": NAME, "password": password}).status_code == 401
    refusal = web.get("/scans")
    assert refusal.status_code == 401
    assert "users add" in refusal.text
    assert users("unlock") == 0
    assert web.get("/scans").status_code == 200


def test_a_refused_upload_is_not_held_in_memory(tmp_path):
    piece, pieces = bytes(100_000), 300
    with paged_device(tmp_path) as service:
        connection = http.client.HTTPConnection(urlsplit(service.page_address).netloc)
        tracemalloc.start()
        try:
            connection.request(
                "POST", "/api/uploads/k", [piece] * pieces, {"Content-Length": len(piece) * pieces}
            )
            assert connection.getresponse().status == 403
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
        finally:
            tracemalloc.stop()
            connection.close()


def test_the_page_speaks_tls_with_a_secure_cookie(store, tmp_path):
    files = {"certificate_file": "page.pem", "key_file": "page.pem"}
    with pytest.raises(ConfigError, match=r"page\.pem"), paged_device(tmp_path, web=files):
        pass
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    (tmp_path / "page.pem").write_bytes(
        certificate.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    Accounts(store.database).put(NAME, PASSWORD)
    trust = ssl.create_default_context(cafile=tmp_path / "page.pem")
    with paged_device(tmp_path, web=files) as service:
        connection = http.client.HTTPSConnection(
            "localhost", urlsplit(service.page_address).port, context=trust
        )
        connection.request(
            "POST", "/api/login", json.dumps({"name": NAME, "password": PASSWORD}), {OWN_HEADER: "1"}
        )
        assert "; Secure" in connection.getresponse().headers["Set-Cookie"]
        connection.close()


def test_a_body_of_unknown_or_excessive_length_is_refused(web):
    assert web.post("/api/login", data="{}", headers={"Transfer-Encoding": "chunked"}).status_code == 411
    assert web.post("/api/login", data=" " * 1_000_001).status_code == 413
