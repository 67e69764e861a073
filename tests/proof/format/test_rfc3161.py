"""Tokens from `openssl ts`, and those that must not count."""

from contextlib import nullcontext
from hashlib import sha1, sha256

import pytest
from asn1crypto import cms
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from ledger.proof import rfc3161
from ledger.proof.checkpoint import peek_checkpoint
from ledger.proof.errors import FormatError
from ledger.proof.stamps import Stamp
from ledger.proof.verifier.services import Services, check_stamp, read_certificate_file
from tests.audit.stamps.services import CA, TIMESTAMPING, Authority, certify
from tests.proof.verifier.forge import ben
from tests.transfer.importers.files import saved


def issue(authority):
    return rfc3161.read_response(authority.answer(rfc3161.build_request(b"data", 7))[1])


def verify(token, authority):
    return rfc3161.verify_token(token, b"data", read_certificate_file(authority.cert))


def test_rsa_tokens_verify_with_either_padding(tmp_path):
    authority = Authority(tmp_path / "rsa", digest="sha512", key=rsa.generate_private_key(65537, 2048))
    token = cms.ContentInfo.load(issue(authority))
    assert verify(token.dump(), authority).nonce == 7
    signer = token["content"]["signer_infos"][0]
    pss = padding.PSS(padding.MGF1(hashes.SHA512()), 64)
    signer["signature"] = authority.key.sign(signer["signed_attrs"].untag().dump(), pss, hashes.SHA512())
    signer["signature_algorithm"] = {"algorithm": "rsassa_pss", "parameters": {"salt_length": 64}}
    assert verify(token.dump(), authority).nonce == 7


@pytest.mark.parametrize(
    "options",
    [
        {"days": (-9, -2)},
        {"days": (2, 9)},
        {"issuer": [x509.BasicConstraints(False, None)]},
        {"issuer": []},
        {"digest": "sha1"},
    ],
    ids=["expired", "not yet valid", "issuer is no CA", "issuer unconstrained", "SHA-1"],
)
def test_a_token_that_openssl_signs_badly_is_refused(tmp_path, options):
    authority = Authority(tmp_path / "authority", **options)
    token = issue(authority)
    with pytest.raises(FormatError, match="not signed"):
        verify(token, authority)


def key_usage(*bits):
    return x509.KeyUsage(*(bit in bits for bit in range(9)))


@pytest.mark.parametrize(
    ("extensions", "named", "counts"),
    [
        ([TIMESTAMPING], "sha256", True),
        ([TIMESTAMPING], "sha1", True),
        ([TIMESTAMPING], "another", False),
        ([TIMESTAMPING], None, False),
        ([TIMESTAMPING, key_usage(0)], "sha256", True),
        ([TIMESTAMPING, key_usage(1)], "sha256", True),
        ([TIMESTAMPING, key_usage(2)], "sha256", False),
        *(([TIMESTAMPING, key_usage(0, bit)], "sha256", False) for bit in range(2, 7)),
        ([x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])], "sha256", False),
        ([x509.ExtendedKeyUsage([*TIMESTAMPING, ExtendedKeyUsageOID.CLIENT_AUTH])], "sha256", False),
        ([TIMESTAMPING, key_usage()], "sha256", False),
        ([], "sha256", False),
    ],
)
def test_only_the_timestamping_certificate_that_a_token_names_counts(tmp_path, extensions, named, counts):
    """Each verdict is also that of `openssl ts -verify`."""
    authority, root = Authority(tmp_path / "authority"), certify("Root", None, CA)
    token = cms.ContentInfo.load(issue(authority))
    der = certify("Signer", root, *extensions, key=authority.key)[1].public_bytes(Encoding.DER)
    certificate, signer = cms.CertificateChoices.load(der), token["content"]["signer_infos"][0]
    attributes = [each for each in signer["signed_attrs"] if each["type"].native != "signing_certificate_v2"]
    if named:
        digest = sha1(der) if named == "sha1" else sha256(der if named == "sha256" else b"another")
        kind = "signing_certificate" if named == "sha1" else "signing_certificate_v2"
        attributes.append({"type": kind, "values": [{"certs": [{"cert_hash": digest.digest()}]}]})
    signer["signed_attrs"] = attributes
    signer["signature"] = authority.key.sign(signer["signed_attrs"].untag().dump(), ec.ECDSA(hashes.SHA256()))
    issued = {"issuer": certificate.chosen.issuer, "serial_number": certificate.chosen.serial_number}
    signer["sid"] = {"issuer_and_serial_number": issued}
    token["content"]["certificates"] = [certificate]
    for name, data in (
        ("root.pem", root[1].public_bytes(Encoding.PEM)),
        ("token", token.dump()),
        ("data", b"data"),
    ):
        saved(authority.folder / name, data)
    done = authority.openssl("-verify", "-data", "data", "-in", "token", "-token_in", "-CAfile", "root.pem")
    assert (done.returncode == 0) == counts, done.stderr
    if counts:
        assert verify(token.dump(), authority).nonce == 7
    else:
        with pytest.raises(FormatError, match="not signed"):
            verify(token.dump(), authority)


def test_a_token_whose_time_or_hash_was_edited_is_refused(tmp_path):
    authority = Authority(tmp_path / "authority")
    token = issue(authority)
    time = cms.ContentInfo.load(token)["content"]["encap_content_info"]["content"].parsed["gen_time"].contents
    with pytest.raises(FormatError, match="altered"):
        verify(token.replace(time, time[:-2] + bytes([time[-2] ^ 1]) + b"Z"), authority)
    moved = token.replace(sha256(b"data").digest(), sha256(b"other").digest())
    with pytest.raises(FormatError, match="altered"):
        rfc3161.verify_token(moved, b"other", read_certificate_file(authority.cert))


def test_a_certificate_is_read_however_it_was_saved(tmp_path):
    certificate = certify("Root", None, CA)[1]
    der, pem = certificate.public_bytes(Encoding.DER), certificate.public_bytes(Encoding.PEM).decode()
    for data in (
        der,
        f"subject=Root\n{pem}",
        pem.replace("\n", "\r\n").encode("utf-16"),
        pem.encode("utf-8-sig"),
    ):
        assert read_certificate_file(saved(tmp_path / "cert", data)) == [der]
    assert read_certificate_file(saved(tmp_path / "cert", pem * 2)) == [der, der]


@pytest.mark.parametrize("is_rsa", [False, True])
def test_a_token_with_a_wrong_signature_is_refused(tmp_path, is_rsa):
    authority = Authority(tmp_path / "a", key=rsa.generate_private_key(65537, 2048) if is_rsa else None)
    token = cms.ContentInfo.load(issue(authority))
    signer = token["content"]["signer_infos"][0]
    signature = signer["signature"].native
    signer["signature"] = signature[:-1] + bytes([signature[-1] ^ 1])
    with pytest.raises(FormatError, match="not signed by"):
        verify(token.dump(), authority)


def test_a_token_is_for_its_data_alone_and_has_nothing_after_it(tmp_path):
    authority = Authority(tmp_path / "authority")
    response = authority.answer(rfc3161.build_request(b"other", 7))[1]
    with pytest.raises(FormatError, match="another hash"):
        verify(rfc3161.read_response(response), authority)
    with pytest.raises(FormatError, match="not an RFC 3161 response"):
        rfc3161.read_response(response + b"\0")
    with pytest.raises(FormatError, match="malformed"):
        verify(issue(authority) + b"\0", authority)


@pytest.mark.parametrize(
    ("refusal", "reason"), [("3009300702010203020780", "bad_alg"), ("30053003020102", "no reason given")]
)
def test_a_refusal_gives_its_reason(refusal, reason):
    with pytest.raises(FormatError, match=rf"declined the request \({reason}\)"):
        rfc3161.read_response(bytes.fromhex(refusal))


@pytest.mark.parametrize(("bits", "counts"), [((5,), True), ((0,), False)])
def test_an_issuer_must_be_allowed_to_sign_certificates(tmp_path, bits, counts):
    authority = Authority(tmp_path / "authority", issuer=[CA, key_usage(*bits)])
    with nullcontext() if counts else pytest.raises(FormatError, match="not signed by"):
        assert verify(issue(authority), authority).nonce == 7


def test_a_token_gives_its_time_widened_by_its_accuracy(tmp_path):
    authority, checkpoint = Authority(tmp_path / "authority"), peek_checkpoint(ben().checkpoint())
    with (authority.folder / "tsa.conf").open("a") as config:
        config.write("accuracy = secs:2, millisecs:30, microsecs:1\nclock_precision_digits = 3\n")
    token = rfc3161.read_response(authority.answer(rfc3161.build_request(checkpoint.note.encode(), 7))[1])
    at = cms.ContentInfo.load(token)["content"]["encap_content_info"]["content"].parsed["gen_time"].native
    ms, [root] = round(at.timestamp() * 1000), read_certificate_file(authority.cert)
    proven = check_stamp(Stamp(5, checkpoint, token), Services(certificates=(root,)))
    assert proven == (5, 3, ms - 2031, ms + 3031, (sha256(root).hexdigest(),))


def test_each_certificate_that_a_token_names_must_be_its_signers(tmp_path):
    authority = Authority(tmp_path / "authority")
    token = cms.ContentInfo.load(issue(authority))
    signer = token["content"]["signer_infos"][0]
    another = {
        "type": "signing_certificate",
        "values": [{"certs": [{"cert_hash": sha1(b"another").digest()}]}],
    }
    signer["signed_attrs"] = [*signer["signed_attrs"], another]
    signer["signature"] = authority.key.sign(signer["signed_attrs"].untag().dump(), ec.ECDSA(hashes.SHA256()))
    with pytest.raises(FormatError, match="not signed by"):
        verify(token.dump(), authority)
