"""OHIF and a proxy to Orthanc's DICOMweb, from one loopback origin."""

import json
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from harness.browser import page_in_chromium
from harness.needs import ROOT, need

DIST = ROOT / ".cache" / "ohif"
# The configuration in the package names a public server.
CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "showStudyList": True,
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": dict.fromkeys(("qidoRoot", "wadoRoot", "wadoUriRoot"), "/dicom-web")
            | {"name": "orthanc", "imageRendering": "wadors", "thumbnailRendering": "wadors"}
            | {"enableStudyLazyLoad": True, "omitQuotationForMultipartRequest": True},
        }
    ],
}


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        with suppress(ConnectionError):
            if self.path.startswith("/dicom-web"):
                self._proxy()
            elif self.path.startswith("/app-config.js"):
                self._answer(200, "text/javascript", f"window.config = {json.dumps(CONFIG)}".encode())
            else:
                self.path = "/index.html" if self.path.startswith("/viewer") else self.path
                super().do_GET()

    def _proxy(self):
        headers = {"Accept": self.headers.get("Accept", "*/*"), "Host": self.headers["Host"]}
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.server.orthanc_port}{self.path}", headers=headers
        )
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self._answer(response.status, response.headers.get("Content-Type", ""), response.read())

    def _answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def viewer(orthanc, study_uid):
    need(DIST.exists(), "OHIF is not unpacked: install npm and run `make test`")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=DIST))
    server.orthanc_port = orthanc.http_port
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with page_in_chromium("--use-angle=swiftshader", "--enable-unsafe-swiftshader") as page:
            page.add_init_script("localStorage.setItem('shownTours', JSON.stringify(['basicViewerTour']))")
            page.goto(f"http://127.0.0.1:{server.server_port}/viewer?StudyInstanceUIDs={study_uid}")
            yield page
    finally:
        server.shutdown()
        server.server_close()
