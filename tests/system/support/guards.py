"""What stands in front of a real web UI: certificates from OpenSSL, an MIT KDC, and Apache httpd as a proxy."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.clock import shifted
from support.impala import Cluster
from support.process import free_port, program, run, safe_env, started

MODULES = (
    *("mpm_event", "headers", "proxy", "proxy_http", "ssl", "authn_core", "authn_file", "authz_core", "authz_user"),
    *("auth_basic", "auth_digest", "auth_gssapi", "rewrite"),
)
# For [libdefaults]: no test may look for a KDC beyond loopback.
NO_DNS = "".join(f"{each} = false\n" for each in ("dns_lookup_kdc", "dns_canonicalize_hostname", "rdns"))


@contextmanager
def open_folder() -> Iterator[Path]:
    """Apache gives up root, and must still read and write here."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o1777)
        yield Path(name)


def certificate(folder: Path, name: str, *, ca: Path | None = None, host: str = "localhost", when: str = "") -> Path:
    """Writes NAME.pem and NAME.key, valid for two days from `when`. Without `ca` it signs itself, and is a CA."""
    path = folder / f"{name}.pem"
    signer = ["-CA", ca, "-CAkey", key_of(ca), "-addext", "basicConstraints=CA:FALSE"] if ca else []
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{host}", "-days", "2"]
    key = ["-newkey", "rsa:2048", "-noenc", "-keyout", key_of(path)]
    run([*shifted(when), program("openssl"), "req", "-x509", *key, *subject, *signer, "-out", path], safe_env())
    return path


def key_of(certificate: Path) -> Path:
    return certificate.with_suffix(".key")


def tls(certificate: Path, *, clients: Path | None = None) -> str:
    server = f"SSLEngine on\nSSLCertificateFile {certificate}\nSSLCertificateKeyFile {key_of(certificate)}\n"
    return server + (f"SSLVerifyClient require\nSSLCACertificateFile {clients}\n" if clients else "")


def login(*directives: str) -> str:
    return "\n".join(["<Location />", "AuthName impala", *directives, "Require valid-user", "</Location>\n"])


@contextmanager
def apache(cluster: Cluster, directives: str, when: str = "", **env: str) -> Iterator[str]:
    """Puts each daemon behind these directives, on a port of its own. Yields the first one's URL."""
    scheme = "https" if "SSLEngine on" in directives else "http"
    with open_folder() as folder:
        lines = [f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in MODULES]
        lines += ["ServerName localhost", "PidFile httpd.pid", "ErrorLog httpd.log", "DefaultRuntimeDir ."]
        lines += ["StartServers 1", "User #65534", "Group #65534"] if os.getuid() == 0 else ["StartServers 1"]
        for daemon in cluster.daemons:
            port = free_port()
            daemon.public_url = f"{scheme}://localhost:{port}"
            lines += [f"Listen 127.0.0.1:{port}", f"<VirtualHost 127.0.0.1:{port}>", directives]
            lines += ['RequestHeader set X-User "expr=%{REMOTE_USER}"', f"ProxyPass / {daemon.url}/", "</VirtualHost>"]
        (folder / "httpd.conf").write_text("\n".join(lines) + "\n")
        command = [*shifted(when), program("apache2"), "-d", folder, "-f", "httpd.conf", "-DFOREGROUND"]
        with started(command, folder / "httpd.log", safe_env(KRB5RCACHEDIR=str(folder), **env), port):
            try:
                yield cluster.daemons[0].public_url
            finally:
                print((folder / "httpd.log").read_text())


class Realm:
    """An MIT KDC on loopback. Its `config` is a krb5.conf that knows of no other."""

    KINDS = (
        "aes256-cts-hmac-sha1-96",
        "aes128-cts-hmac-sha1-96",
        "aes256-cts-hmac-sha384-192",
        "aes128-cts-hmac-sha256-128",
    )

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.port = free_port()
        self.kdc = f"127.0.0.1:{self.port}"
        self.section = f"[realms]\n{name} = {{\n kdc = {self.kdc}\n}}\n"
        self.config = folder / "krb5.conf"
        self.kcm = folder / "kcm.socket"
        defaults = f"[libdefaults]\ndefault_realm = {name}\nkcm_socket = {self.kcm}\n{NO_DNS}"
        self.config.write_text(defaults + self.section)
        (folder / "kdc.conf").write_text(
            f"[kdcdefaults]\nkdc_listen = {self.kdc}\nkdc_tcp_listen = {self.kdc}\n"
            f"[realms]\n{name} = {{\n database_name = {folder}/db\n key_stash_file = {folder}/stash\n"
            f" supported_enctypes = {' '.join(self.KINDS)}\n}}\n[logging]\ndefault = STDERR\n"
        )
        self.env = safe_env(KRB5_CONFIG=str(self.config), KRB5_KDC_PROFILE=str(folder / "kdc.conf"))

    def admin(self, *words: object) -> None:
        run([program("kadmin.local"), "-p", "admin", *words], self.env)

    def keytab(self, principal: str, *options: str, kind: str = "") -> Path:
        """Adds a principal, and exports its keys: all four kinds, or this one alone."""
        self.admin("addprinc", "-randkey", *options, principal)
        path = self.folder / f"{principal.replace('/', '_')}.keytab"
        self.admin("ktadd", "-k", path, *(["-e", kind] if kind else []), principal)
        if kind:
            self.admin("setstr", principal, "session_enctypes", kind)
        path.chmod(0o644)
        return path

    def kinit(self, principal: str, cache: str, when: str = "") -> None:
        keytab = self.keytab(principal, "+requires_preauth")
        run([*shifted(when), program("kinit"), "-k", "-t", keytab, principal], self.env | {"KRB5CCNAME": cache})

    def log(self) -> str:
        return (self.folder / "kdc.log").read_text()


@contextmanager
def realm(name: str, when: str = "") -> Iterator[Realm]:
    with open_folder() as folder:
        new = Realm(name, folder)
        run([program("kdb5_util"), "create", "-s", "-P", "test"], new.env)
        with started([*shifted(when), program("krb5kdc"), "-n"], folder / "kdc.log", new.env, new.port):
            yield new


def spnego(cluster: Cluster, realm: Realm, keytab: Path, more: str = "", when: str = ""):
    directives = login("AuthType GSSAPI", f"GssapiCredStore keytab:{keytab}", "GssapiAllowedMech krb5")
    return apache(cluster, directives + more, when, KRB5_CONFIG=str(realm.config))
