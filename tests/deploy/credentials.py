"""Throwaway certificates and NATS credentials, made with openssl."""

import base64
import binascii
import json
import os
import subprocess
import time

# What comes before the 32 bytes of an Ed25519 key in PKCS #8.
PKCS8 = bytes.fromhex("302e020100300506032b657004220420")


def openssl(*arguments):
    return subprocess.run(["openssl", *arguments], check=True, capture_output=True).stdout


def certificates(folder, names):
    """An authority, and one certificate of its for all the names."""

    def issue(name, *options):
        key = ["-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", folder / f"{name}.key"]
        openssl("req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-out", folder / f"{name}.crt", *key, *options)

    issue("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", folder / "ca.crt", "-CAkey", folder / "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("tls", *signed, "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names))
    return {name: (folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")}


class NatsKey:
    """An operator's, an account's or a user's key, in NATS's encoding."""

    def __init__(self, folder, kind):
        self.kind, self.folder, self.file = kind, folder, folder / f"{kind}.der"
        seed, prefix = os.urandom(32), (ord(kind[0]) - ord("a")) << 3
        self.file.write_bytes(PKCS8 + seed)
        public = openssl("pkey", "-inform", "DER", "-in", self.file, "-pubout", "-outform", "DER")[-32:]
        self.public = self.encode(bytes([prefix]) + public)
        self.seed = self.encode(bytes([18 << 3 | prefix >> 5, (prefix & 31) << 3]) + seed)

    @staticmethod
    def encode(raw):
        return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode().rstrip("=")

    def issue(self, subject, **rights):
        def part(raw):
            return base64.urlsafe_b64encode(raw).decode().rstrip("=")

        claims = {"iss": self.public, "sub": subject.public, "iat": int(time.time()), "name": subject.kind}
        claims["nats"] = {"type": subject.kind, "version": 2, **rights}
        text = ".".join(part(json.dumps(value).encode()) for value in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
        (self.folder / "claims").write_text(text)
        signature = openssl(
            "pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", self.file, "-in", self.folder / "claims"
        )
        return f"{text}.{part(signature)}"


def nats_credentials(folder):
    """Server settings that admit one user, and that user's credentials file."""
    operator, account, user = (NatsKey(folder, kind) for kind in ("operator", "account", "user"))
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    account_token = operator.issue(account, limits=unlimited | {"conn": -1, "wildcards": True})
    settings = f'operator: "{operator.issue(operator)}"\nresolver: MEMORY\n'
    settings += f'resolver_preload: {{{account.public}: "{account_token}"}}\n'
    blocks = {"NATS USER JWT": account.issue(user, **unlimited), "USER NKEY SEED": user.seed}
    return settings, "\n".join(
        f"-----BEGIN {name}-----\n{text}\n------END {name}------\n" for name, text in blocks.items()
    )
