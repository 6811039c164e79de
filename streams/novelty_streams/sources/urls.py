"""A camera's URL: the form to dial, and names for it that hold no secret."""

import hashlib
import ipaddress
import re
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote

from novelty_streams.errors import StreamError

_LONGEST_NAME = 100
_HOST = re.compile(r"(\[[\w:.%]+\]|[\w.-]+)(:[0-9]{1,5})?(?=[/?]|\Z)")
_SECRET_KEY = (
    r"(?:pas|pass[a-z]*|pwd?|psw?d?|token|auth[a-z]*|secret|key|sig|signature|credentials?|session(?:id)?|jwt)[0-9]*"
)
_SELECTOR_KEY = (
    r"(?:ch|chn|channel|cam|camera|(?:sub)?stream|subtype|type|profile|track|src|source|video|action|mode|unicast"
    r"|proto|(?:video)?codec|res|resolution|fps|width|height|quality|compression|topic)_?(?:id|no|num)?"
)
# A password may hold any separator, so it ends only where another parameter begins.
_SECRET = re.compile(
    rf"(?:(?:&|(?<=\?))[\w-]*?|(?:[;_,]|(?<![a-z0-9]))[a-z0-9]*?){_SECRET_KEY}(?:=|%3d)"
    rf".*?(?=&\w+=|[/?;_,]{_SELECTOR_KEY}=|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_SELECTOR = re.compile(rf"{_SELECTOR_KEY}=[\w./-]*", re.IGNORECASE)
_USER_OR_EXPIRY = re.compile(r"(?:user(?:name)?|usr|login(?:use)?|account|expires?|exp|nonce)=", re.IGNORECASE)


def _is_surely_a_host(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host.strip("[]")))
    return host == "localhost"


def _split(address: str) -> tuple[str, str, str] | None:
    """`user:password`, `host:port` and the rest. Passwords come unescaped, so any `@` may precede the host."""
    starts = [0, *(found.end() for found in re.finditer("@", address))]
    if not (hosts := [found for start in starts if (found := _HOST.match(address, start))]):
        return None
    chosen = hosts[-1]
    for host, following in pairwise(hosts):
        has_no_password = host.start() == 0 and not host[2]
        if has_no_password or _is_surely_a_host(host[1]) or _SECRET.search(address[host.end() : following.start()]):
            chosen = host
            break
    return address[: max(chosen.start() - 1, 0)], chosen[0], address[chosen.end() :]


def url_to_dial(url: str) -> str:
    """With the user and password escaped. Escapes that are there already are kept."""
    scheme, _, address = url.partition("://")
    if not (parts := _split(address)):
        raise StreamError(f"The {scheme}:// source names no host. Write {scheme}://USER:PASSWORD@HOST:PORT/PATH.")
    login, host, rest = parts
    login = re.sub("%(?![0-9a-fA-F]{2})", "%25", quote(login, safe=":%", errors="surrogateescape"))
    return f"{scheme.lower()}://{login}{'@' * bool(login)}{host}{rest.replace('#', '%23')}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:6]


def _public_query(query: str) -> str:
    """What selects a stream is shown. What is unknown may be a secret, so only a digest tells it apart."""
    parameters = [each for each in query.split("&") if each and not _USER_OR_EXPIRY.match(each)]
    unknown = "&".join(each for each in parameters if not _SELECTOR.fullmatch(each))
    return "&".join([*filter(_SELECTOR.fullmatch, parameters), *([_digest(unknown)] if unknown else [])])


def without_secrets(source: str) -> str:
    """A URL without its user, passwords and tokens; anything else as it is."""
    scheme, separator, address = source.partition("://")
    if not separator:
        return source
    _, host, rest = _split(address) or ("", "", "")
    path, _, query = _SECRET.sub("", rest).partition("?")
    query = _public_query(query)
    return f"{scheme}://{host}{path}{'?' * bool(query)}{query}"


def may_hold_secrets(text: str) -> bool:
    """For what may be a mistyped URL."""
    return bool(re.search(":.*@", text, re.DOTALL) or _SECRET.search(text))


def _words(text: str) -> str:
    return re.sub(r"\W+", "-", text.removeprefix("/dev/")).strip("-")


def camera_name(source: str) -> str:
    """A live source's default name, which also names its memory's folder."""
    public = without_secrets(source)
    name = _words(public)
    if len(name) > _LONGEST_NAME and "?" in public:  # its end is what tells it from the next channel
        return f"{name[: _LONGEST_NAME - 7]}-{_digest(public)}"
    return name[:_LONGEST_NAME]


def former_camera_name(source: str) -> str:
    """As release 0.3 named it: with the whole path and no query. It may hold a password."""
    return _words(re.sub(r"(?<=://).*@", "", source, flags=re.DOTALL).partition("?")[0])[:_LONGEST_NAME]
