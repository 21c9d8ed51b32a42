"""A notebook and a distant cluster: TLS, object storage, and stores that not everyone sees."""

import asyncio
import os
import shutil
import socket
import ssl
import subprocess
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from distributed.comm import connect
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import dvalid as dv
from tests.processes import PATIENCE, eventually, running
from tests.s3 import SECRET
from tests.secured import BIN, make_certificates, security

# An absolute path that leads each process to its own working folder, as if each had its own disk.
OWN_DISK = Path("/proc/self/cwd")
pytestmark = pytest.mark.skipif(not OWN_DISK.exists(), reason="needs Linux's /proc")

X = np.random.default_rng(0).normal(size=(120, 3))
Y = X @ [1.0, 2.0, 3.0] + np.random.default_rng(1).normal(size=120)
DATA = dv.Dataset(X, Y, groups=np.arange(120) // 3, weights=1 + np.arange(120) % 2)


def sweep(data, **options):
    return dv.sweep({"ridge": Ridge(), "tree": DecisionTreeRegressor()}, data, **options).score


def refits(data, **options):
    return dv.cross_validate(DecisionTreeRegressor(), data, **options).score


def forest(data, **options):
    return dv.oob_error(dv.ForestRegressor(4), data, **options)


studies = pytest.mark.parametrize("study", [sweep, refits, forest])


@dataclass(frozen=True)
class Site:
    client: Client
    folder: Path
    env: dict

    @property
    def disks(self):
        return [self.folder / "first", self.folder / "second"]

    def connect(self, **options):
        tls = self.folder / "tls"
        return Client(self.client.scheduler.address, security=security(tls, tls), **options)

    def logs(self):
        return "".join(log.read_text() for log in self.folder.glob("*.log"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, s3):
    """`dask scheduler` and two `dask worker` processes, each worker with a disk of its own."""
    folder = tmp_path_factory.mktemp("site")
    env = make_certificates(tls := folder / "tls") | s3.environment
    with ExitStack() as stack:
        command = [BIN / "scheduler", "--host", "127.0.0.1", "--port", "0"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        scheduler = stack.enter_context(running(command, folder / "scheduler.log", env))
        address = scheduler.said(r"Scheduler at: +(tls://\S+)\s")[1]
        for name in ("first", "second"):
            (disk := folder / name).mkdir()
            command = [BIN / "worker", address, "--host", "127.0.0.1", "--no-nanny"]
            command += ["--memory-limit", "4GB", "--local-directory", disk]
            stack.enter_context(running(command, folder / f"{name}.log", env, cwd=disk))
        client = Client(address, security=security(tls, tls), set_as_default=False)
        stack.enter_context(client).wait_for_workers(2, PATIENCE)
        yield Site(client, folder, env)


@pytest.fixture
def path(site, tmp_path, monkeypatch):
    """A path at which this process and each worker have a faithful copy of one store."""
    monkeypatch.chdir(tmp_path)
    name = f"{tmp_path.name}.zarr"
    DATA.to_zarr(name, chunk_rows=40)
    for disk in site.disks:
        shutil.copytree(name, disk / name)
    return OWN_DISK / name


@pytest.fixture
def url(s3, tmp_path):
    url = f"s3://lab/{tmp_path.name}.zarr"
    DATA.to_zarr(url, chunk_rows=40, storage_options=s3.options)
    return url


def flipped(content):
    return content[:50] + bytes([content[50] ^ 1]) + content[51:]


@pytest.mark.parametrize("study", [sweep, forest])
def test_over_tls_from_s3(site, s3, url, study):
    assert all(address.startswith("tls://") for address in site.client.nthreads())
    result = study(dv.open_dataset(url, storage_options=s3.options), client=site.client)
    assert_allclose(result, study(DATA), rtol=1e-9)
    assert SECRET not in repr(result.to_dict()) + site.logs()


def test_only_members_are_served(site, tmp_path):
    make_certificates(tmp_path)
    tls, addresses = site.folder / "tls", [site.client.scheduler.address, *site.client.nthreads()]

    def greeting(address, member):
        context = ssl.create_default_context(cafile=tls / "ca.pem")
        context.check_hostname = False
        if member:
            context.load_cert_chain(member / "member.pem")
        port = int(address.rpartition(":")[2])
        plain = socket.create_connection(("127.0.0.1", port), PATIENCE)
        with plain, context.wrap_socket(plain) as connection:
            try:
                return connection.recv(1)
            except ssl.SSLError, ConnectionError:
                return b""

    for address in addresses:
        assert [bool(greeting(address, m)) for m in (tls, None, tmp_path)] == [True, False, False]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_client_without_a_certificate_is_turned_away(site):
    address, log = site.client.scheduler.address, site.folder / "scheduler.log"
    earlier = len(log.read_text())
    trusting = ssl.create_default_context(cafile=site.folder / "tls/ca.pem")
    trusting.check_hostname = False

    class Anonymous(type(site.client.security)):
        def get_connection_args(self, role):
            return {"ssl_context": trusting}

    with pytest.raises(OSError, match=r"TLS|connect"):
        Client(address, security=Anonymous(), timeout=1, set_as_default=False)
    eventually(lambda: "did not return a certificate" in log.read_text()[earlier:])


def test_certificates_are_private_and_never_replaced(site):
    tls = site.folder / "tls"
    before = {file.name: (file.read_text(), file.stat().st_mode & 0o077) for file in tls.iterdir()}
    assert {name: ("PRIVATE" in text, mode) for name, (text, mode) in before.items()} == {
        "ca.pem": (False, 0),
        "member.pem": (True, 0),
    }
    again = subprocess.run([BIN / "certificates"], env=os.environ | site.env, capture_output=True)
    assert (again.returncode, (tls / "member.pem").read_text()) == (2, before["member.pem"][0])


def test_a_peer_that_leaves_before_its_answer_takes_no_worker_along(site):
    async def leave():
        comm = await connect(site.client.scheduler.address, **site.client.connection_args)
        for _ in range(3):
            await comm.write({"op": "identity"})
        await comm.close()

    before = site.client.run(os.getpid)
    for _ in range(5):
        asyncio.run(leave())
        assert site.client.run(os.getpid) == before
        assert site.client.submit(sum, [1, 2], pure=False).result(PATIENCE) == 3


def test_nothing_starts_without_certificates(site, tmp_path):
    env = os.environ | site.env | {"DVALID_TLS": str(tmp_path)}
    done = subprocess.run([BIN / "secure", "echo", "ran"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot be read" in done.stderr


@studies
def test_a_path_that_only_workers_see(site, path, study):
    shutil.rmtree(path)
    assert_allclose(study(path, client=site.client), study(DATA), rtol=1e-9)
    assert not path.exists()


def test_all_that_a_dataset_does_through_the_workers(site, path, tmp_path):
    shutil.rmtree(path)
    with site.connect():
        data = dv.open_dataset(path)
        assert_array_equal(data.load()[0], X)
        assert_array_equal(data.to_zarr(tmp_path / "copy").load()[1], Y)
        train, test = dv.train_test_split(data)
        model = dv.fit(Ridge(), train)
        assert_allclose(dv.predict(model, test), model.predict(test.load()[0]))
    with pytest.raises(dv.DvalidError, match="client that opened it is closed"):
        data.load()
    with site.connect():
        assert_array_equal(data.load()[1], Y)


def test_coordinates_that_only_workers_see(site, path):
    variables = {"X": (("site", "band"), X), "y": ("site", Y)}
    name, sites = "sites.zarr", np.arange(120) + 1000
    xr.Dataset(variables, {"site": sites}).to_zarr(site.disks[0] / name, consolidated=False)
    shutil.copytree(site.disks[0] / name, site.disks[1] / name)
    predictions = dv.predict(Ridge().fit(X, Y), OWN_DISK / name, client=site.client)
    assert_array_equal(predictions.site, sites)


def test_a_bucket_that_only_workers_see(site, s3, url, monkeypatch):
    """The workers have credentials in their environment, and this process has none."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = {"endpoint_url": s3.endpoint}
    with pytest.raises(dv.DvalidError, match="credentials"):
        dv.open_dataset(url, storage_options=options)
    data = dv.open_dataset(url, storage_options=options, client=site.client)
    assert_allclose(sweep(data, client=site.client), sweep(DATA), rtol=1e-9)


def test_a_workers_driver_that_quotes_a_secret(site):
    options = {"key": "dummy", "secret": "hunter2", "endpoint_url": "not a URL, but hunter2"}
    with pytest.raises(dv.DvalidError, match=r"nor a worker.*Invalid endpoint") as caught:
        dv.open_dataset("s3://lab/data", storage_options=options, client=site.client)
    assert "hunter2" not in str(caught.value) + site.logs()


@studies
def test_a_path_that_workers_cannot_see(site, path, study):
    for disk in site.disks:
        shutil.rmtree(disk / path.name)
    with pytest.raises(dv.DvalidError, match=rf"(?s){path}.*every worker"):
        study(path, client=site.client)
    shutil.rmtree(path)
    with pytest.raises(dv.DvalidError, match=rf"Neither this machine nor a worker.*{path}"):
        study(path, client=site.client)


@studies
def test_a_worker_that_sees_another_store(site, path, study):
    shutil.rmtree(site.disks[1] / path.name)
    dv.Dataset(X, -Y, groups=np.arange(120), weights=np.ones(120)).to_zarr(
        site.disks[1] / path.name, chunk_rows=40
    )
    with pytest.raises(dv.DvalidError, match="different store"):
        study(path, client=site.client)


@studies
@pytest.mark.parametrize("fault", ["deleted", "flipped"])
def test_a_damaged_chunk_on_the_workers_disks(site, path, study, fault):
    for chunk in (disk / path.name / "X/c/1/0" for disk in site.disks):
        before, content = chunk.stat(), chunk.read_bytes()
        chunk.unlink()
        if fault == "flipped":  # As a failing disk does it: only the checksum can tell.
            chunk.write_bytes(flipped(content))
            os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))
    message = {"deleted": "X/c/1/0.*cannot be found", "flipped": "'X'.*checksum"}[fault]
    with pytest.raises(dv.DvalidError, match=f"{message}.*Restore"):
        study(path, client=site.client)


@pytest.mark.parametrize("study", [sweep, forest])
def test_a_damaged_chunk_on_s3(site, s3, url, study):
    def refusal(message):
        with pytest.raises(dv.DvalidError, match=message) as caught:
            study(dv.open_dataset(url, storage_options=s3.options), client=site.client)
        return "".join(traceback.format_exception(caught.value))

    chunk = f"{url}/X/c/1/0"
    s3.files.pipe(chunk, flipped(s3.files.cat(chunk)))
    seen = refusal(f"'X' in {url}.*checksum")
    s3.files.rm(chunk)
    seen += refusal(f"{url} lacks 1 of its chunks.*X/c/1/0")
    assert SECRET not in seen + site.logs()
