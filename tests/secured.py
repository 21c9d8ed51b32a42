"""The scripts of deploy/bin, as a user runs them."""

import os
import subprocess
import sys
from pathlib import Path

from distributed import Security

DEPLOY = Path(__file__).parents[1] / "deploy"
BIN = DEPLOY / "bin"


def make_certificates(folder):
    """Return the environment in which the scripts use new certificates, and this Python."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"DVALID_TLS": str(folder), "PATH": path}
    subprocess.run([BIN / "certificates"], env=os.environ | env, check=True, capture_output=True)
    return env


def security(authority, member):
    """Trust the authority in one folder, and show the certificate in another."""
    return Security(
        tls_ca_file=str(authority / "ca.pem"),
        tls_client_cert=str(member / "member.pem"),
        require_encryption=True,
    )
