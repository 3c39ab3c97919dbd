import threading

import pytest

from toolkit import ConfigError
from toolkit.runtime import webhook
from toolkit.runtime.urls import origin_of, without_secrets

from support.streams import http_server, reply


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:SECRET@cam:554/live", "rtsp://cam:554/live"),
        ("RTSP://admin:SE@C/R#E?T x@cam/live", "RTSP://cam/live"),
        ("http://SECRET@cam/a?channel=2&token=SECRET&SECRET#SECRET", "http://cam/a?channel=2&token=***&***"),
        ("http://cam/a?token=SE@CRET", "http://***"),
        ("rtsp://cam/user=admin&password=SECRET&channel=1", "rtsp://cam/user=admin&password=***&channel=1"),
        ("clips/a@b?.mp4", "clips/a@b?.mp4"),
    ],
)
def test_secrets_are_left_out(url, shown):
    assert without_secrets(url) == shown


def test_a_webhook_shows_only_its_host():
    assert origin_of("https://me:SECRET@hooks:8/SECRET?SECRET") == "https://hooks:8"


@pytest.mark.parametrize("url", ["SECRET", "file:///SECRET", "http://me:SECRET/@127.0.0.1"])
def test_a_wrong_webhook_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="--webhook needs") as error:
        webhook.Webhook(url)
    assert "SECRET" not in str(error.value)


def test_a_receiver_that_hangs_holds_up_nothing(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "_SECONDS_TO_DRAIN", 0.05)
    released = threading.Event()
    with http_server(lambda request: released.wait(60)) as host:
        hook = webhook.Webhook(f"http://{host}/")
        for number in range(1500):
            hook.post({"start": number})
        assert len(hook._waiting) <= 1000
        hook.close()
        released.set()
    assert "1500 of 1500 lines did not reach" in caplog.text


@pytest.mark.parametrize("status", [302, 404])
def test_a_refusal_is_reported_and_not_repeated(status, caplog):
    logins = []

    def receive(request):
        logins.append(request.headers["Authorization"])
        reply(request, status=status, Location="/elsewhere")

    with http_server(receive) as host:
        hook = webhook.Webhook(f"http://a:b%40@{host}/")
        hook.post({})
        hook.close()
    assert logins == ["Basic YTpiQA=="] and f"status {status}" in caplog.text
