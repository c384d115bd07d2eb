"""A real API server with its controllers. It has no node, so it makes pods and runs none."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.process import free_port, program, run, safe_env, started, wait_for

TOKEN = "not-a-secret"


class Kubernetes:
    def __init__(self, folder: Path) -> None:
        self.env = safe_env(KUBECONFIG=str(folder / "kubeconfig"), HOME=str(folder))

    def kubectl(self, *words: object, typed: str = "", status: int | None = 0) -> str:
        return run([program("kubectl"), *words], self.env, status, typed=typed).stdout

    def items(self, kind: str, namespace: str) -> list[dict]:
        return json.loads(self.kubectl("get", kind, "--namespace", namespace, "--output", "json"))["items"]


@contextmanager
def kubernetes(folder: Path) -> Iterator[Kubernetes]:
    cluster, (clients, peers, api) = Kubernetes(folder), (free_port() for _ in range(3))
    run([program("openssl"), "genrsa", "-out", folder / "accounts.key", "2048"], cluster.env)
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
    server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": str(folder / "certs/apiserver.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    (folder / "kubeconfig").chmod(0o600)
    etcd = [
        *(f"--{flag}=http://127.0.0.1:{clients}" for flag in ("listen-client-urls", "advertise-client-urls")),
        *(f"--{flag}=http://127.0.0.1:{peers}" for flag in ("listen-peer-urls", "initial-advertise-peer-urls")),
        f"--initial-cluster=default=http://127.0.0.1:{peers}",
    ]
    apiserver = [
        *(f"--etcd-servers=http://127.0.0.1:{clients}", f"--secure-port={api}", "--cert-dir=certs"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
        "--service-account-issuer=https://kubernetes.invalid",
    ]
    controllers = ["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
    controllers.append("--controllers=deployment,replicaset,job,cronjob")
    with ExitStack() as running:
        for name, flags, port in [("etcd", etcd, clients), ("kube-apiserver", apiserver, api)]:
            running.enter_context(started([program(name), *flags], folder / f"{name}.log", cluster.env, port))
        wait_for("the API server", lambda: cluster.kubectl("get", "--raw", "/readyz", status=None) == "ok")
        log = folder / "controllers.log"
        running.enter_context(started([program("kube-controller-manager"), *controllers], log, cluster.env))
        yield cluster
