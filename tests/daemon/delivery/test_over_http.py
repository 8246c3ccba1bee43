import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.images import chest_pixels, film, with_fluid
from preread.config import WebDestination, Webhook

SECRET = "0123456789abcdef"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        status, body = self.server.answers.pop(0) if self.server.answers else (204, b"")
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}/path"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_signed_findings_until_it_takes_them_and_none_from_shadow(bench, reader, server):
    hook = Webhook(name="worklist", webhook_url=server.url, token="t0ken", signing_secret=SECRET)
    bench.restart(reader, destinations=(hook,))
    pixels, courier, server.answers = with_fluid(chest_pixels(), "left"), bench.courier(hook), [(503, b"")]
    bench.work(film(pixels))
    bench.now += courier.step()
    courier.step()

    (_, refused), (headers, body) = server.requests
    event = json.loads(body)
    assert (refused, headers["Authorization"]) == (body, "Bearer t0ken")
    assert headers["X-Preread-Signature"] == f"sha256={hmac.new(SECRET.encode(), body, 'sha256').hexdigest()}"
    assert (event["event"], event["accession_number"], event["analysis"]) == (
        "findings",
        "ACC-5512",
        "pleural_effusion",
    )
    assert [each["side"] for each in event["findings"] if each["present"]] == ["left"]

    bench.work(film(pixels, AccessionNumber="RIGHT"))
    courier.step()
    withdrawal, findings = (json.loads(body) for _, body in server.requests[2:])
    assert (withdrawal["event"], withdrawal["result_id"]) == ("withdrawal", event["result_id"])
    assert findings["accession_number"] == "RIGHT"
    assert bench.column("SELECT DISTINCT sent_to FROM deliveries") == [server.url.removesuffix("/path")]


def test_only_an_answer_that_lists_the_object_counts_as_stored(bench, reader, server):
    destination = WebDestination(name="pacs", dicomweb_url=server.url, objects=["sr"])
    bench.restart(reader, destinations=(destination,))
    bench.work(film())
    courier, said = bench.courier(destination), []
    server.answers = [
        (200, b"<html>Please log in</html>"),
        (200, b"{}"),
        (409, b'{"00081198": {"Value": [{"00081197": {"Value": [42752]}}]}}'),
        (307, b""),
        (401, b""),
        (202, b'{"00081199": {"Value": [{"00081196": {"Value": [45056]}}]}}'),
    ]
    while server.answers:
        courier.step()
        bench.now += 60
        said += bench.column("SELECT state || ': ' || answer FROM deliveries")

    assert [each[:24] for each in said] == [
        "pending: the answer is n",
        "pending: HTTP 200, and n",
        "pending: status A700",
        "pending: HTTP 307",
        "pending: HTTP 401: check",
        "delivered: warning B000",
    ]
