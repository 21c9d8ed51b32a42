"""The manifests, before a real API server. No pod runs."""

import json
import re
import secrets
import subprocess
from importlib.metadata import distribution
from urllib.request import urlopen

import pytest
import yaml

from tests.processes import eventually, running
from tests.secured import BIN, DEPLOY

MANIFESTS = DEPLOY / "kubernetes"
CRDS = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"
STRICTLY = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")


@pytest.fixture
def kubectl(tmp_path, run):
    token, key = secrets.token_hex(), tmp_path / "accounts.key"
    (tmp_path / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", key, "2048")
    server = [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=192.0.2.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=198.51.100.0/24",
        f"--cert-dir={tmp_path}",
        f"--token-auth-file={tmp_path}/tokens.csv",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=test",
        "--disable-admission-plugins=ServiceAccount",  # No controller is there to make accounts.
    ]
    command = ["kubectl", "--server=https://127.0.0.1:6443", f"--token={token}"]
    command += [f"--certificate-authority={tmp_path}/apiserver.crt", "--kubeconfig=/dev/null"]
    command += [f"--cache-dir={tmp_path}/cache", "--tls-server-name=kubernetes"]
    with (
        running(["etcd", f"--data-dir={tmp_path}/etcd"], tmp_path / "etcd.log"),
        running(server, tmp_path / "server.log") as api,
    ):
        api.said("Serving securely")
        ready = [*command, "get", "--raw=/readyz"]
        eventually(lambda: subprocess.run(ready, capture_output=True).returncode == 0)
        yield lambda *arguments, **options: run(*command, *arguments, **options)


@pytest.fixture
def cluster(run):
    documents = yaml.safe_load_all(run("kubectl", "kustomize", MANIFESTS))
    return next(document for document in documents if document["kind"] == "DaskCluster")["spec"]


def test_the_api_server_accepts_the_manifests(kubectl, cluster, env):
    kubectl("create", "-f", distribution("dask-kubernetes").locate_file(CRDS))
    kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=300s")
    kubectl("apply", "-f", MANIFESTS / "namespace.yaml")
    kubectl(
        "-n=dvalid", "create", "secret", "generic", "dvalid-tls", "--from-file", env["DVALID_TLS"]
    )
    assert len(kubectl("apply", "-k", MANIFESTS, *STRICTLY).splitlines()) == 5

    def create(kind, spec):
        made = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "made"}, "spec": spec}
        kubectl("-n=dvalid", "create", "-f", "-", *STRICTLY, input=json.dumps(made))

    # What the operator would make of them must also pass the namespace's security standard.
    create("Service", cluster["scheduler"]["service"])
    for role in ("scheduler", "worker"):
        assert cluster[role]["spec"]["containers"][0]["image"].startswith("registry.invalid/")
        create("Pod", cluster[role]["spec"])
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        create("Pod", cluster["worker"]["spec"] | {"securityContext": {}})


def test_the_pods_commands_make_a_cluster_that_the_operator_can_scale(cluster, env, tmp_path):
    def start(role, **more):
        (container,) = cluster[role]["spec"]["containers"]
        own = {variable["name"]: variable["value"] for variable in container["env"]} | more
        own = {name: value.replace("dvalid-scheduler", "127.0.0.1") for name, value in own.items()}
        name, *arguments = (
            re.sub(r"\$\((\w+)\)", lambda m: own[m[1]], a) for a in container["args"]
        )
        command = [BIN / name, *arguments, "--host", "127.0.0.1"]
        return running(command, tmp_path / f"{role}.log", env | own)

    def get(path):
        with urlopen(f"http://127.0.0.1:8787/{path}") as response:
            return response.read()

    with start("scheduler") as scheduler, start("worker", DASK_WORKER_NAME="pod-1") as worker:
        worker.said("Registered to: +tls://")
        scheduler.said("Register worker")
        assert get("health") == b"ok"
        assert json.loads(get("api/v1/adaptive_target")) == {"workers": 0}
        listed = json.loads(get("api/v1/get_workers"))["workers"]
        assert listed == [{"name": "pod-1", "address": "tls://127.0.0.1:8788"}]
