"""URLs as they may be shown."""

import re

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+://)(.*)", re.DOTALL)
_HIDDEN = "***"
# These tell one camera of a recorder from another. Any other parameter may be a key.
_HARMLESS = re.compile(r"(cam|camera|ch|chn|channel|id|stream|subtype|profile|fps|resolution)=[\dx]{1,9}", re.I)
# Some cameras take their login in the path.
_PATH_LOGIN = re.compile(
    r"(pass(?:word|wd)?|pwd|token|key|secret|auth)=.*?(?=[&;_](?:channel|stream)=\d|$)", re.I | re.S
)


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def without_secrets(text: str) -> str:
    """`text` with no login and no query values in the URL that it ends with, however badly they were escaped."""
    return _URL.sub(lambda url: url[1] + _cleaned(url[2]), text, count=1)


def origin_of(url: str) -> str:
    """Only the scheme and the host, for a URL whose path is itself a secret, as a webhook's is."""
    return "/".join(without_secrets(url).partition("?")[0].split("/")[:3])


def _cleaned(rest: str) -> str:
    login, _, rest = rest.rpartition("@")
    if re.match(r"[^/?]*(/[^?]*)?\?.*=|[^/]*/.*=", login, re.DOTALL):  # The @ may as well be in the middle of a token.
        return _HIDDEN
    place, mark, query = rest.partition("?")
    fields = [field if _HARMLESS.fullmatch(field) else _hidden(field) for field in query.split("&") if field]
    return _PATH_LOGIN.sub(rf"\1={_HIDDEN}", place.partition("#")[0]) + mark + "&".join(fields)


def _hidden(field: str) -> str:
    name = re.match(r"[A-Za-z_-]{1,24}=(?=[^=])", field)
    return (name[0] if name else "") + _HIDDEN
