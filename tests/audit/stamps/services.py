"""Stamping services on loopback: `openssl ts` as the authority, and the witness of the package `inspeximus`."""

import importlib.util
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ledger.proof.checkpoint import parse_key
from tests import needs
from tests.proof.verifier.forge import witness_key

PEM = serialization.Encoding.PEM
TIMESTAMPING = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING])
CA = x509.BasicConstraints(True, None)
CONFIG = """\
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = chain.pem
signer_digest = {digest}
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


class Relay:
    """An HTTP service whose `answer(body)` returns a status and a body, or the bytes of a whole response."""

    def __init__(self, answer):
        self.answer, self.requests = answer, []
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                relay.requests.append(self.rfile.read(int(self.headers["Content-Length"])))
                answer = relay.answer(relay.requests[-1])
                if isinstance(answer, tuple):
                    answer = b"HTTP/1.0 %d -\r\n\r\n%b" % answer
                with suppress(OSError):
                    self.wfile.write(answer)

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def certify(name, issuer=None, *extensions, key=None, days=(-1, 3650)):
    """Return a key and its certificate, which is self-signed without an issuer. Each extension is critical."""
    key, subject = (
        key or ec.generate_private_key(ec.SECP256R1()),
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]),
    )
    issuer_key, issuer_name = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    first, last = (datetime.now(UTC) + timedelta(days=each) for each in days)
    builder = x509.CertificateBuilder(
        issuer_name, subject, key.public_key(), x509.random_serial_number(), first, last
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return key, builder.sign(issuer_key, hashes.SHA256())


class Authority:
    """A root, an intermediate and a timestamping certificate, as public authorities have."""

    def __init__(self, folder, *, digest="sha256", issuer=(CA,), **signer):
        folder.mkdir()
        self.folder, self.cert = folder, folder / "root.pem"
        root = certify("Test root", None, CA)
        middle = certify("Test issuer", root, *issuer)
        self.key, self.signer = certify("Test authority", middle, TIMESTAMPING, **signer)
        private = self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        for name, certificate in (("root", root[1]), ("chain", middle[1]), ("signer", self.signer)):
            (folder / f"{name}.pem").write_bytes(certificate.public_bytes(PEM))
        (folder / "signer.key").write_bytes(private)
        (folder / "tsa.conf").write_text(CONFIG.format(digest=digest))
        (folder / "serial").write_text("01\n")

    def answer(self, query):
        (self.folder / "query").write_bytes(query)
        return 200, self.openssl("-reply", "-config", "tsa.conf", "-queryfile", "query").stdout

    def openssl(self, *arguments):
        return subprocess.run(
            [needs.program("openssl"), "ts", *arguments], cwd=self.folder, capture_output=True
        )


class Witness:
    def __init__(self, folder, name="witness.test/w1"):
        if not importlib.util.find_spec("inspeximus"):
            needs.lacking("the package inspeximus, an outside witness, is not installed")
        from inspeximus import witness_checkpoint

        private = Ed25519PrivateKey.generate()
        public = private.public_key().public_bytes_raw()
        self.key, self._module = witness_key(name, public), witness_checkpoint
        self._witness = witness_checkpoint.CheckpointWitness(
            str(folder / "witness.json"), {}, name, private.private_bytes_raw().hex(), public.hex(), 10_000
        )

    def make_server(self):
        return self._module.make_server(self._witness, port=0, host="127.0.0.1")

    def register(self, *log_keys):
        self._witness.trusted |= {key.name: key.public.hex() for key in map(parse_key, log_keys)}

    def answer(self, body):
        try:
            status, _, text = self._witness.add_checkpoint(body)
        except self._module.Refused as refusal:
            status, text = refusal.status, refusal.body
        return status, text.encode()
