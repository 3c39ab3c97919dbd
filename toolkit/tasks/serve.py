"""--serve: binds the port and runs the app until a signal ends it."""

import ipaddress
import logging
import socket
from contextlib import suppress
from importlib.util import find_spec

from toolkit.errors import ConfigError
from toolkit.inference.predictor import Predictor
from toolkit.runtime.log import printable
from toolkit.serving.limits import Limits

log = logging.getLogger(__name__)

_SECONDS_TO_FINISH = 30


def serve(predictor: Predictor, *, host: str = "127.0.0.1", port: int = 8000, api_key: str | None = None) -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise ConfigError("--serve needs a web server: pip install fastapi uvicorn python-multipart")
    if api_key and (api_key != api_key.strip() or not api_key.isprintable()):
        raise ConfigError("The API key has a space at one end or an invisible character, which clients cannot send.")
    import uvicorn

    from toolkit.serving.app import create_app
    from toolkit.serving.connection import Connection

    limits = Limits.from_environment()
    config = uvicorn.Config(
        create_app(predictor, limits, api_key),
        http=Connection.under(limits),
        ws="none",
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not api_key and not ipaddress.ip_address(address).is_loopback:
            log.warning("Anyone who can reach %s may use this server. Set REELKIT_API_KEY to ask for a key.", address)
        shown = f"[{address}]" if ":" in address else address
        log.info("Serving %s at http://%s:%d/ (Ctrl-C stops it).", printable(predictor.name), shown, port)
        with suppress(KeyboardInterrupt):  # uvicorn raises it again once it has shut down in good order.
            uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from error
