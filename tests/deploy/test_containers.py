"""What can be checked of the image and the Compose file with no Docker engine."""

import json
import shutil
import zipfile

from tests.secured import DEPLOY


def test_compose(run, env, tmp_path):
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    config = json.loads(run(*command, more={"DVALID_DATA": str(tmp_path)}))
    services = config["services"]
    published = {
        (name, port["host_ip"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", ())
    }
    assert published == {
        ("scheduler", "127.0.0.1", 8786),
        ("scheduler", "127.0.0.1", 8787),
        ("notebook", "127.0.0.1", 8888),
    }
    for service in services.values():
        assert (DEPLOY / "bin" / service["command"][0]).exists()
        assert service["user"] == "1000:1000"
    made = {str(file) for file in (tmp_path / "tls").iterdir()}
    assert {secret["file"] for secret in config["secrets"].values()} == made


def test_the_files_that_the_image_copies_make_a_package(run, tmp_path):
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines()]
    copied = [name for line in lines if line[:1] == ["COPY"] for name in line[1:-1]]
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    assert [name for name in copied if f"!{name}" not in allowed] == []
    (context := tmp_path / "context").mkdir()
    for name in copied:
        source = DEPLOY.parent / name
        (shutil.copytree if source.is_dir() else shutil.copy)(source, context / name)
    run("python", "-m", "hatchling", "build", "--target", "wheel", cwd=context)
    with zipfile.ZipFile(*context.glob("dist/*.whl")) as wheel:
        assert "dvalid/data/remote.py" in wheel.namelist()
