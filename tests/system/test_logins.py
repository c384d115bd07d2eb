"""A census through each kind of login, with Apache httpd and an MIT KDC in front of the Impala stand-in."""

import base64
import hashlib
import json
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.guards import NO_DNS, Realm, apache, certificate, key_of, login, open_folder, realm, spnego, tls
from support.impala import Cluster
from support.kcm import kcm
from support.logins import PASSWORD, basic, deployed, reaps_an_ended_query
from support.process import free_port, run, started, wait_for
from support.stack import Aws

ME = {"SCRATCH_REAPER_USER": "reaper", "SCRATCH_REAPER_PASSWORD": PASSWORD}


def no_realms(folder: Path) -> dict[str, str]:
    """A machine that has no ticket and knows of no KDC."""
    (folder / "bare.conf").write_text(f"[libdefaults]\n{NO_DNS}")
    return {"KRB5_CONFIG": str(folder / "bare.conf"), "KRB5CCNAME": str(folder / "no-cache")}


class Sweep:
    """Two coordinators, of which only the first is given. The second runs a query that has spilled."""

    def __init__(self, reaper: Path, aws: Aws, cluster: Cluster, folder: Path) -> None:
        self.cluster = cluster
        second = cluster.daemons[1]
        bucket = aws.bucket(eventbridge=False)
        key = "scratch/impala-scratch/" + second.spill_key(second.begin_query())
        aws.client("s3").put_object(Bucket=bucket, Key=key, Body=b"x")
        self.command = [reaper, "sweep", f"s3://{bucket}/scratch", "--json", "--coordinator"]
        self.env = aws.env | {"RUST_LOG": "debug"} | no_realms(folder)

    def _run(self, arguments: tuple[object, ...], env: dict[str, str]) -> tuple[int, str, str]:
        done = run([*self.command, *arguments], self.env | env, status=None)
        for secret in (PASSWORD, base64.b64encode(f"reaper:{PASSWORD}".encode()).decode(), "t0ken", "select 1"):
            assert secret not in done.stdout + done.stderr
        return done.returncode, done.stdout, done.stderr

    def succeeds(self, *arguments: object, user: str = "", **env: str) -> None:
        status, output, errors = self._run(arguments, env)
        assert status == 0, output + errors
        assert [prefix["reason"] for prefix in json.loads(output)["prefixes"]] == ["query-running"]
        assert {daemon.requests[-1][1].get("x-user", "") for daemon in self.cluster.daemons} == {user}

    def fails(self, cause: str, *arguments: object, **env: str) -> None:
        status, output, errors = self._run(arguments, env)
        assert status != 0 and cause in output + errors, output + errors


@pytest.fixture
def sweep(reaper: Path, aws: Aws, pair: Cluster, tmp_path: Path) -> Sweep:
    return Sweep(reaper, aws, pair, tmp_path)


@pytest.fixture(scope="module")
def folder() -> Iterator[Path]:
    with open_folder() as path:
        yield path


@pytest.fixture(scope="module")
def ca(folder: Path) -> Path:
    return certificate(folder, "ca")


@pytest.fixture(scope="module")
def server(folder: Path, ca: Path) -> Path:
    return certificate(folder, "server", ca=ca)


@pytest.fixture
def kdc() -> Iterator[Realm]:
    with realm("CLUSTER.TEST") as started:
        yield started


def digest(folder: Path, user: str = "reaper") -> str:
    hashed = hashlib.md5(f"{user}:impala:{PASSWORD}".encode()).hexdigest()
    (folder / "htdigest").write_text(f"{user}:impala:{hashed}\n")
    (folder / "htdigest").chmod(0o644)
    return login("AuthType Digest", f"AuthUserFile {folder}/htdigest")


def test_a_private_ca_is_trusted_only_when_given(sweep: Sweep, pair: Cluster, folder: Path, ca: Path, server: Path):
    with apache(pair, tls(server)) as url:
        sweep.succeeds(url, "--ca-cert", ca)
        sweep.succeeds(url.removeprefix("https://"), "--ca-cert", ca)
        sweep.fails("unknown CA", url, SSL_CERT_FILE=str(certificate(folder, "other-ca")))
        sweep.fails("unknown CA", url, "--ca-cert", folder / "other-ca.pem")
        sweep.fails("another host name", url.replace("localhost", "127.0.0.1"), "--ca-cert", ca)
        sweep.fails("write https://", url.replace("https", "http"))


def test_a_self_signed_certificate_vouches_for_itself_alone(sweep: Sweep, pair: Cluster, folder: Path, ca: Path):
    own = certificate(folder, "self-signed")
    with apache(pair, tls(own)) as url:
        sweep.succeeds(url, "--ca-cert", own)
        sweep.fails("unknown CA", url, "--ca-cert", ca)
        sweep.fails("another host name", url.replace("localhost", "127.0.0.1"), "--ca-cert", own)


@pytest.mark.parametrize(("when", "cause"), [("-9d", "expired certificate"), ("+1d", "not valid yet")])
def test_a_certificate_counts_only_between_its_dates(sweep: Sweep, pair: Cluster, folder: Path, when: str, cause: str):
    dated = certificate(folder, "dated", when=when)
    with apache(pair, tls(dated)) as url:
        sweep.fails(cause, url, "--ca-cert", dated)


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_client_certificate_is_shown(sweep: Sweep, pair: Cluster, folder: Path, ca: Path, server: Path, version: str):
    client, outsider = certificate(folder, "client", ca=ca), certificate(folder, "outsider")
    (folder / "both.pem").write_text(key_of(client).read_text() + client.read_text())
    with apache(pair, tls(server, clients=ca) + f"SSLProtocol {version}") as url:
        given = (url, "--ca-cert", ca)
        sweep.succeeds(*given, "--client-cert", client, "--client-key", key_of(client))
        sweep.succeeds(*given, "--client-cert", folder / "both.pem")
        sweep.fails("--client-cert", *given)
        sweep.fails("client certificate", *given, "--client-cert", outsider, "--client-key", key_of(outsider))
        sweep.fails("not the client certificate's", *given, "--client-cert", client, "--client-key", key_of(outsider))


def test_basic_over_tls(sweep: Sweep, pair: Cluster, folder: Path, ca: Path, server: Path):
    with apache(pair, tls(server) + basic(folder)) as url:
        sweep.succeeds(url, "--ca-cert", ca, user="reaper", **ME)
        sweep.succeeds(url.removeprefix("https://"), user="reaper", SSL_CERT_FILE=str(ca), **ME)
        sweep.fails("set SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD", url, "--ca-cert", ca)
        sweep.fails("refused the login", url, "--ca-cert", ca, **ME | {"SCRATCH_REAPER_PASSWORD": "wrong"})


def test_no_login_steps_down_from_https_to_http(sweep: Sweep, pair: Cluster, folder: Path, ca: Path, server: Path):
    with apache(pair, tls(server) + basic(folder)) as url:
        plain = pair.daemons[1]
        plain.public_url, plain.status = f"http://localhost:{plain.port}", 401
        sweep.fails("none goes from https to http", url, "--ca-cert", ca, "--allow-host", "localhost", **ME)
    assert plain.requests and not any("authorization" in headers for _, headers in plain.requests)


def test_a_bare_host_gets_no_login_without_tls(sweep: Sweep, pair: Cluster, folder: Path, kdc: Realm, ca: Path):
    trusted = {"SSL_CERT_FILE": str(ca)}
    with apache(pair, basic(folder)) as url:
        sweep.fails("write http://", url.removeprefix("http://"), **ME | trusted)
    kdc.kinit("operator", sweep.env["KRB5CCNAME"])
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        bare = (url.removeprefix("http://"), "--kdc", kdc.kdc)
        sweep.fails("write http://", *bare)
        sweep.fails("does not speak TLS", *bare, "--keytab", kdc.keytab("reaper"), **trusted)
    assert not any(daemon.requests for daemon in pair.daemons)


def test_among_several_sites_a_client_certificate_is_shown_only_to_named_hosts(
    reaper: Path, aws: Aws, pair: Cluster, folder: Path, ca: Path, server: Path, tmp_path: Path
):
    client, bucket, sites = certificate(folder, "client", ca=ca), aws.bucket(eventbridge=False), tmp_path / "sites.toml"
    command = [
        reaper,
        "sweep",
        "--sites",
        sites,
        "--ca-cert",
        ca,
        "--client-cert",
        client,
        "--client-key",
        key_of(client),
    ]
    with apache(pair, tls(server, clients=ca)) as url:
        tables = [f'[site.{name}]\nroots = ["s3://{bucket}/{name}"]\ncoordinators = ["{url}"]\n' for name in "ab"]
        sites.write_text("".join(tables))
        assert "add --allow-host localhost" in run(command, aws.env, status=3).stderr
        assert not any(daemon.requests for daemon in pair.daemons)
        run([*command, "--allow-host", "localhost"], aws.env)


def test_a_bearer_token(sweep: Sweep, pair: Cluster):
    check = "<Location />\nRequire expr \"%{HTTP:Authorization} == 'Bearer t0ken'\"\n</Location>"
    with apache(pair, check) as url:
        sweep.succeeds(url, SCRATCH_REAPER_TOKEN="t0ken")
        sweep.fails("answered 403", url, SCRATCH_REAPER_TOKEN="other")


def test_digest(sweep: Sweep, pair: Cluster, folder: Path):
    with apache(pair, digest(folder)) as url:
        sweep.succeeds(url, user="reaper", **ME)
        sweep.fails("refused the login", url, **ME | {"SCRATCH_REAPER_PASSWORD": "wrong"})


def test_digest_with_a_name_beyond_ascii(sweep: Sweep, pair: Cluster, folder: Path):
    with apache(pair, digest(folder, "jörg")) as url:
        sweep.succeeds(url, user="jörg".encode().decode("latin-1"), **ME | {"SCRATCH_REAPER_USER": "jörg"})


@pytest.mark.parametrize("kind", Realm.KINDS[::3])
def test_kerberos_with_a_keytab_and_no_realm_in_krb5_conf(sweep: Sweep, pair: Cluster, kdc: Realm, kind: str):
    keytab = kdc.keytab("reaper/host", "+requires_preauth", kind=kind)
    kdc.admin("setstr", "krbtgt/CLUSTER.TEST", "session_enctypes", kind)
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost", kind=kind)) as url:
        kdcs = f"127.0.0.1:{free_port()},{kdc.kdc}"
        sweep.succeeds(url, "--keytab", keytab, "--kdc", kdcs, user="reaper/host@CLUSTER.TEST")
    assert not Path(sweep.env["KRB5CCNAME"]).exists(), "a keytab's tickets stay in memory"
    assert kdc.log().count("TGS_REQ") == 1, "one ticket serves every page"


@pytest.mark.parametrize("cache", ["FILE:{}/cache", "DIR:{}", "KCM:"])
def test_kerberos_with_the_ticket_from_kinit(sweep: Sweep, pair: Cluster, kdc: Realm, tmp_path: Path, cache: str):
    env = {"KRB5_CONFIG": str(kdc.config), "KRB5CCNAME": cache.format(tmp_path)}
    with kcm(kdc.kcm), spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        sweep.fails("run `kinit`", url, **env)
        kdc.kinit("operator", env["KRB5CCNAME"])
        sweep.succeeds(url, user="operator@CLUSTER.TEST", **env)


def test_the_ticket_from_kinit_is_used_with_a_given_kdc(sweep: Sweep, pair: Cluster, kdc: Realm):
    kdc.kinit("operator", sweep.env["KRB5CCNAME"])
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        sweep.succeeds(url, "--kdc", kdc.kdc, user="operator@CLUSTER.TEST")


def test_only_kerberos_needs_the_library(sweep: Sweep, pair: Cluster, kdc: Realm, tmp_path: Path):
    (tmp_path / "libgssapi_krb5.so.2").write_text("no library")
    given = ("--keytab", kdc.keytab("reaper"), "--kdc", kdc.kdc)
    sweep.succeeds(pair.daemons[0].url, *given, LD_LIBRARY_PATH=str(tmp_path))
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        sweep.fails("install libgssapi-krb5-2", url, *given, LD_LIBRARY_PATH=str(tmp_path))


def test_a_500_to_a_guessed_login_leads_to_kerberos(sweep: Sweep, pair: Cluster, kdc: Realm, ca: Path, server: Path):
    as_impala = "RewriteEngine on\nRewriteCond %{HTTP:Authorization} ^(Basic|Bearer)\nRewriteRule ^ - [R=500]\n"
    kdc.kinit("operator", sweep.env["KRB5CCNAME"])
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost"), tls(server) + as_impala) as url:
        for guess in (ME, {"SCRATCH_REAPER_TOKEN": "t0ken"}):
            sweep.succeeds(url, "--ca-cert", ca, "--kdc", kdc.kdc, user="operator@CLUSTER.TEST", **guess)


def test_the_service_is_a_setting_and_trinos_own_is_tried_too(sweep: Sweep, pair: Cluster, kdc: Realm):
    given = ("--keytab", kdc.keytab("reaper"), "--kdc", kdc.kdc)

    def trino_is_let_in(url: str, *flags: str) -> bool:
        """The stand-in is no Trino, but it sees who gets past Apache."""
        pair.daemons[0].requests.clear()
        run([*sweep.command, url, "--engine", "trino", *given, *flags], sweep.env, status=None)
        return any(path.startswith("/v1/") for path, _ in pair.daemons[0].requests)

    with spnego(pair, kdc, kdc.keytab("trino/localhost")) as url:
        sweep.fails("--kerberos-service", url, *given)
        sweep.succeeds(url, *given, "--kerberos-service", "trino", user="reaper@CLUSTER.TEST")
        assert trino_is_let_in(url)
        # On a Hadoop host the KDC knows both, and only the server can tell which is right.
        kdc.keytab("HTTP/localhost")
        assert trino_is_let_in(url)
        assert not trino_is_let_in(url, "--kerberos-service", "HTTP")


def test_a_silent_kdc_does_not_hold_the_sweep_up(sweep: Sweep, pair: Cluster, kdc: Realm):
    with socket.create_server(("127.0.0.1", 0)) as silent, spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        sweep.fails("the KDC did not answer in time", url, "--keytab", kdc.keytab("reaper"), "--kdc", address)


def test_an_agent_logs_in_again_when_its_ticket_ends(reaper: Path, deploy, pair: Cluster, kdc: Realm, tmp_path: Path):
    stack, keytab, log = deploy(), kdc.keytab("reaper", "-maxlife", "3 seconds"), tmp_path / "agent.log"
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        command = [reaper, "heartbeat", "--daemon", url, "--keytab", keytab, "--kdc", kdc.kdc, "--every", "1s"]
        with started(command, log, stack.env | no_realms(tmp_path)):
            wait_for("a second login and ticket", lambda: kdc.log().count("for HTTP/localhost") > 1, limit=60)
    assert "Kerberos" not in log.read_text()


def test_an_expired_ticket_asks_for_kinit(sweep: Sweep, pair: Cluster):
    with realm("CLUSTER.TEST", "-3d") as past, spnego(pair, past, past.keytab("HTTP/localhost")) as url:
        past.kinit("operator", sweep.env["KRB5CCNAME"], "-3d")
        sweep.fails("the ticket has expired", url)


@pytest.mark.parametrize(("kdc_clock", "server_clock"), [("-1h", ""), ("", "+1h")])
def test_clock_skew_is_named(sweep: Sweep, pair: Cluster, kdc_clock: str, server_clock: str):
    with (
        realm("CLUSTER.TEST", kdc_clock) as kdc,
        spnego(pair, kdc, kdc.keytab("HTTP/localhost"), when=server_clock) as url,
    ):
        sweep.fails("clock skew", url, "--keytab", kdc.keytab("reaper", "+requires_preauth"), "--kdc", kdc.kdc)


def test_kerberos_across_realms(sweep: Sweep, pair: Cluster, kdc: Realm, tmp_path: Path):
    with realm("PEOPLE.TEST") as people, spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        for side in (people, kdc):
            side.admin("addprinc", "-pw", "shared", "krbtgt/CLUSTER.TEST@PEOPLE.TEST")
        config = tmp_path / "krb5.conf"
        config.write_text(f"include {people.config}\n{kdc.section}[domain_realm]\nlocalhost = CLUSTER.TEST\n")
        sweep.succeeds(url, "--keytab", people.keytab("reaper"), user="reaper@PEOPLE.TEST", KRB5_CONFIG=str(config))


def test_each_kerberos_failure_names_its_cause(sweep: Sweep, pair: Cluster, kdc: Realm):
    keytab = kdc.keytab("reaper", "+requires_preauth")
    with spnego(pair, kdc, kdc.keytab("HTTP/localhost")) as url:
        given = ("--keytab", keytab, "--kdc", kdc.kdc)
        sweep.fails("no KDC is known for realm CLUSTER.TEST", url, "--keytab", keytab)
        sweep.fails("gave no answer", url, "--keytab", keytab, "--kdc", f"127.0.0.1:{free_port()}")
        sweep.fails("does not know HTTP/127.0.0.1@CLUSTER.TEST", url.replace("localhost", "127.0.0.1"), *given)

        kdc.admin("cpw", "-randkey", "HTTP/localhost")
        sweep.fails("current key of HTTP/localhost", url, *given)
        before = kdc.log().count("PREAUTH_FAILED")
        kdc.admin("cpw", "-randkey", "reaper")
        sweep.fails("export the keytab again", url, *given, "--coordinator", pair.daemons[1].public_url)
        assert kdc.log().count("PREAUTH_FAILED") == before + 1, "each wrong key counts towards a lock-out"
        kdc.admin("modprinc", "-allow_tix", "reaper")
        sweep.fails("locked, disabled or expired", url, *given)


@pytest.mark.parametrize("kind", ["digest", "kerberos"])
def test_doctor_and_heartbeat_log_in_as_the_sweep_does(
    reaper: Path, deploy, pair: Cluster, kdc: Realm, folder: Path, ca: Path, server: Path, kind: str
):
    stack, client = deploy(), certificate(folder, "client", ca=ca)
    pair.scratch_dirs = f"s3a://{stack.bucket}"
    env = stack.aws.env | no_realms(folder)
    certificates = ["--ca-cert", ca, "--client-cert", client, "--client-key", key_of(client)]
    if kind == "digest":
        guarded, flags, secrets = apache(pair, tls(server, clients=ca) + digest(folder)), [], ME
    else:
        guarded = spnego(pair, kdc, kdc.keytab("HTTP/localhost"), tls(server, clients=ca))
        flags, secrets = ["--keytab", kdc.keytab("reaper"), "--kdc", kdc.kdc], {}

    with guarded as url:
        doctor = [reaper, "doctor", pair.scratch_dirs, "--json", "--coordinator", url, *certificates]
        heartbeat = [reaper, "heartbeat", "--table", stack.table, "--once", "--coordinator", url, *certificates]

        def outcomes(done) -> dict[str, str]:
            return {check["name"]: check["outcome"] for check in json.loads(done.stdout)["checks"]}

        assert outcomes(run(doctor, env, status=3))["coordinators"] == "fail"
        run(heartbeat, env, status=1)
        assert ["401" in item["trouble"]["S"] for item in stack.items("heartbeats")] == [True]

        checked = outcomes(run([*doctor, *flags], env | secrets))
        assert (checked["coordinators"], checked["scratch-dirs"]) == ("ok", "ok")
        run([*heartbeat, *flags], env | secrets)
    hosts = {item["host"]["S"] for item in stack.items("heartbeats") if "trouble" not in item}
    assert hosts == {"coordinator-0", "coordinator-1"}


def test_a_running_agent_picks_up_a_replaced_certificate(
    reaper: Path, deploy, pair: Cluster, ca: Path, server: Path, tmp_path: Path
):
    stack, trusted, log = deploy(), certificate(tmp_path, "old-ca"), tmp_path / "agent.log"
    with apache(pair, tls(server)) as url:
        command = [reaper, "heartbeat", "--daemon", url, "--ca-cert", trusted, "--every", "1s"]
        with started(command, log, stack.env):
            wait_for("the agent to fail", lambda: "unknown CA" in log.read_text())
            trusted.write_text(ca.read_text())
            wait_for("a heartbeat", lambda: "coordinator-0" in json.dumps(stack.items("heartbeats")))


def test_the_poller_logs_in_with_a_keytab(deploy, aws: Aws, pair: Cluster, kdc: Realm, ca: Path, server: Path):
    keytab = base64.encodebytes(kdc.keytab("poller", "+requires_preauth").read_bytes()).decode()
    # Pasted into the console's one-line editor, a certificate loses its line breaks.
    secret = {"keytab": keytab, "kdc": kdc.kdc, "ca_cert": ca.read_text().replace("\n", " ")}
    # Red Hat's krb5.conf begins with a directory that Lambda lacks.
    secret |= {"krb5_conf": f"includedir /no/krb5.conf.d/\n[libdefaults]\n{NO_DNS}", "kerberos_service": "impala"}
    with spnego(pair, kdc, kdc.keytab("impala/localhost"), tls(server)) as url:
        reaps_an_ended_query(deployed(deploy, aws, url, secret), pair)
    assert {headers["x-user"] for daemon in pair.daemons for _, headers in daemon.requests} == {"poller@CLUSTER.TEST"}
