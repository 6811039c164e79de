"""Whether a camera's TLS certificate is trusted, and if not, why: FFmpeg says only that the connection failed."""

import re
import socket
import ssl
from pathlib import Path
from typing import Any

from novelty_streams.errors import StreamError

_SELF_SIGNED_OR_UNKNOWN_ISSUER = (18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes
_PEM = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def read_certificates(path: Path) -> list[bytes]:
    try:
        ssl.create_default_context(cafile=path)
        return [ssl.PEM_cert_to_DER_cert(text) for text in _PEM.findall(path.read_text(errors="replace"))]
    except ssl.SSLError:
        raise StreamError(f"{path} is not a PEM certificate. Convert it with `openssl x509 -inform der`.") from None
    except OSError as error:
        raise StreamError(f"Cannot read {path}: {error.strerror}. Check capture.certificate.") from None


def _presented(host: str, port: int, context: ssl.SSLContext, timeout_s: float) -> tuple[bytes | None, Any]:
    """The server's certificate, whole and as fields. Nothing is sent but the handshake."""
    with (
        socket.create_connection((host, port), timeout_s) as plain,
        context.wrap_socket(plain, server_hostname=host) as secure,
    ):
        return secure.getpeercert(binary_form=True), secure.getpeercert()


def _own_name(fields: Any) -> str:
    names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [name for part in fields["subject"] for key, name in part if key == "commonName"]
    return str(names[0]).replace("*", "any") if names else ""


def trust_options(certificate: Path | None) -> dict[str, str]:
    """For FFmpeg, whose wheel does not know where this system keeps its authorities."""
    authorities = certificate or ssl.get_default_verify_paths().cafile
    return {"tls_verify": "1"} | ({"ca_file": str(authorities)} if authorities else {})


def name_to_verify(host: str, port: int, certificate: Path | None, timeout_s: float) -> str:
    """A camera's own certificate seldom names its address. If it is the very one trusted, its own name will do."""
    context = ssl.create_default_context(cafile=certificate)
    context.set_ciphers("DEFAULT:@SECLEVEL=1")  # older cameras have 1024-bit keys
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a camera's own will do, without its maker's
    try:
        if certificate:
            context.check_hostname = False
            whole, fields = _presented(host, port, context, timeout_s)
            if whole in read_certificates(certificate):
                return _own_name(fields) or host
            context.check_hostname = True
        _presented(host, port, context, timeout_s)
    except ssl.SSLCertVerificationError as error:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        remedy = (
            f"If it is your camera's, save it with `openssl s_client -connect {address} </dev/null"
            " | openssl x509 >camera.pem`, and set capture.certificate to that file."
            if error.verify_code in _SELF_SIGNED_OR_UNKNOWN_ISSUER
            else "Check the address and this machine's clock, or give the camera a new certificate."
        )
        raise StreamError(f"Its certificate is not trusted: {error.verify_message.rstrip('.')}. {remedy}") from None
    except ssl.SSLError:
        raise StreamError("It does not speak TLS on that port. Check the port, or use rtsp:// or http://.") from None
    return host
