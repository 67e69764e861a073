"""RFC 3161 timestamps: the request, the response, and the checks on a token. No I/O.

asn1crypto parses, and `cryptography` verifies the signature and the path of certificates. This is the one module of
the verifier that needs a second package, so it is imported only once a certificate is given.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import new as new_hash
from hashlib import sha256
from typing import Any, NamedTuple

from asn1crypto import cms, core, tsp
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID
from cryptography.x509.verification import (
    Criticality,
    ExtensionPolicy,
    PolicyBuilder,
    Store,
    VerificationError,
)

from ledger.proof.errors import FormatError

_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}
_MAX_CERTIFICATES = 16
_SHA1_REFUSAL = (
    "the token is not signed safely: it or its certificate uses SHA-1, which can be forged. "
    "Choose another authority, such as https://freetsa.org/tsr"
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Timestamp(NamedTuple):
    time: int
    accuracy: int
    """Both are in milliseconds."""
    nonce: int | None
    anchor: bytes
    """The DER of the given certificate that its signer leads to."""


def build_request(data: bytes, nonce: int) -> bytes:
    """Return a `TimeStampReq` for the data's SHA-256. It asks for the signer's certificate."""
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": sha256(data).digest()}
    request = {"version": "v1", "message_imprint": imprint, "nonce": nonce, "cert_req": True}
    return bytes(tsp.TimeStampReq(request).dump())


def read_response(response: bytes) -> bytes:
    """Return the token in a `TimeStampResp`, unverified. Raises FormatError."""
    with _parsing("the answer is not an RFC 3161 response"):
        # Not `tsp.TimeStampResp`, which requires a token even of a refusal.
        parts = core.SequenceOf.load(response, spec=core.Any, strict=True)
        status = tsp.PKIStatusInfo.load(parts[0].dump())
        if status["status"].native not in ("granted", "granted_with_mods"):
            reasons = sorted(each for each in status["fail_info"].native or () if type(each) is str)
            raise FormatError(f"it declined the request ({', '.join(reasons) or 'no reason given'})")
        return bytes(parts[1].dump())


def read_certificates(data: bytes) -> list[bytes]:
    """Return the DER of each certificate in PEM, or of the one in DER. Raises FormatError."""
    with _parsing("it is not a certificate in PEM or DER"):
        is_pem = b"-----BEGIN" in data
        found = x509.load_pem_x509_certificates(data) if is_pem else [x509.load_der_x509_certificate(data)]
        return [certificate.public_bytes(Encoding.DER) for certificate in found]


def verify_token(token: bytes, data: bytes, trusted: Sequence[bytes]) -> Timestamp:
    """Return the time that an authority under one of these certificates signed for the data. Raises FormatError."""
    with _parsing("the token is malformed"):
        signed = cms.ContentInfo.load(token, strict=True)["content"]
        [signer] = signed["signer_infos"]
        content = bytes(signed["encap_content_info"]["content"])
        info = tsp.TSTInfo.load(content, strict=True)
        # 1. It is about this data (RFC 3161, 2.4.2).
        imprint = info["message_imprint"]
        about = imprint["hash_algorithm"]["algorithm"].native, imprint["hashed_message"].native
        if about != ("sha256", sha256(data).digest()):
            raise FormatError("the token is for another hash")
        # 2. The signed attributes name that content (RFC 5652, 5.4).
        algorithm_name = signer["digest_algorithm"]["algorithm"].native
        if algorithm_name == "sha1":
            raise FormatError(_SHA1_REFUSAL)
        algorithm = _HASHES.get(algorithm_name)
        if algorithm is None:
            raise FormatError("the token is not signed with SHA-256, SHA-384 or SHA-512")
        digest = hashes.Hash(algorithm)
        digest.update(content)
        attributes = signer["signed_attrs"].untag().dump()
        values = {each["type"].native: each["values"] for each in signer["signed_attrs"]}
        named = values["content_type"].native, values["message_digest"].native
        if named != (["tst_info"], [digest.finalize()]):
            raise FormatError("the token was altered")
        # 3. The timestamping certificate that they name signed them, and led to a trusted one at the time.
        anchors = list(map(x509.load_der_x509_certificate, trusted))
        enclosed = [each.chosen for each in signed["certificates"] or () if each.name == "certificate"]
        others = [x509.load_der_x509_certificate(each.dump()) for each in enclosed[:_MAX_CERTIFICATES]]
        signers = [
            each
            for each in (*anchors, *others)
            if _is_named(each, values) and _has_signed(each, signer, attributes, algorithm)
        ]
        time = info["gen_time"].native
        elapsed = time - _EPOCH
        anchor = next(filter(None, (_find_anchor(each, others, anchors, time) for each in signers)), None)
        if anchor is None and any(isinstance(each.signature_hash_algorithm, hashes.SHA1) for each in signers):
            raise FormatError(_SHA1_REFUSAL)
        if anchor is None:
            raise FormatError("the token is not signed by a timestamping certificate under the one given")
        accuracy = info["accuracy"].native or {}
        seconds, millis, micros = (abs(accuracy.get(unit) or 0) for unit in ("seconds", "millis", "micros"))
        margin = seconds * 1000 + millis + math.ceil(micros / 1000)
        return Timestamp(elapsed // timedelta(milliseconds=1), margin, info["nonce"].native, anchor)


@contextmanager
def _parsing(fault: str) -> Iterator[None]:
    """Turn any error into a FormatError. Both libraries parse lazily, and raise many kinds."""
    try:
        yield
    except FormatError:
        raise
    except Exception:
        raise FormatError(fault) from None


def _is_named(certificate: x509.Certificate, attributes: dict[str, Any]) -> bool:
    """Return whether the token has an ESSCertID or an ESSCertIDv2 (RFC 5816), and each is this certificate's hash."""
    der, named = certificate.public_bytes(Encoding.DER), []
    for attribute in attributes.keys() & {"signing_certificate", "signing_certificate_v2"}:
        first = attributes[attribute][0]["certs"][0].native
        algorithm = first["hash_algorithm"]["algorithm"] if "hash_algorithm" in first else "sha1"
        named.append(
            algorithm in ("sha1", *_HASHES) and first["cert_hash"] == new_hash(algorithm, der).digest()
        )
    return bool(named) and all(named)


def _has_signed(
    certificate: x509.Certificate, signer: Any, message: bytes, algorithm: hashes.HashAlgorithm
) -> bool:
    key, signature = certificate.public_key(), signer["signature"].native
    with suppress(InvalidSignature):
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, message, ec.ECDSA(algorithm))
            return True
        if isinstance(key, rsa.RSAPublicKey):
            is_pss = signer["signature_algorithm"]["algorithm"].native == "rsassa_pss"
            scheme = padding.PSS(padding.MGF1(algorithm), padding.PSS.AUTO) if is_pss else padding.PKCS1v15()
            key.verify(signature, message, scheme, algorithm)
            return True
    return False


def _find_anchor(
    signer: x509.Certificate, others: list[x509.Certificate], anchors: list[x509.Certificate], time: datetime
) -> bytes | None:
    def require_timestamping(policy: object, certificate: object, usage: x509.ExtendedKeyUsage) -> None:
        if list(usage) != [ExtendedKeyUsageOID.TIME_STAMPING]:  # RFC 3161, 2.3
            raise VerificationError

    def require_only_signatures(policy: object, certificate: object, usage: x509.KeyUsage | None) -> None:
        if usage is None:
            return
        others = usage.key_encipherment, usage.data_encipherment, usage.key_agreement, usage.key_cert_sign
        if any(others) or usage.crl_sign or not (usage.digital_signature or usage.content_commitment):
            raise VerificationError

    def require_ca(policy: object, certificate: object, constraints: x509.BasicConstraints) -> None:
        if not constraints.ca:
            raise VerificationError

    def require_signing(policy: object, certificate: object, usage: x509.KeyUsage | None) -> None:
        if usage and not usage.key_cert_sign:
            raise VerificationError

    anything = ExtensionPolicy.permit_all()
    issuers = anything.require_present(x509.BasicConstraints, Criticality.AGNOSTIC, require_ca)
    signers = anything.require_present(x509.ExtendedKeyUsage, Criticality.CRITICAL, require_timestamping)
    policy = PolicyBuilder().extension_policies(
        ca_policy=issuers.may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, require_signing),
        ee_policy=signers.may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, require_only_signatures),
    )
    with suppress(VerificationError):
        path = policy.store(Store(anchors)).time(time).build_client_verifier().verify(signer, others).chain
        return path[-1].public_bytes(Encoding.DER)
    return None
