"""The fixture server over HTTPS: PORT CERTIFICATE KEY. At `/stream` it answers with an event, elsewhere with JSON."""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fixture_server import Server, encode

FIXTURE = Server("legacy", 3)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" not in request:
            self.reply(202, "application/json")
            return
        result = FIXTURE.result(request["method"], request.get("params") or {})
        pieces = b'{"jsonrpc":"2.0","id":%s,"result":' % encode(request["id"]), result, b"}"
        if self.path == "/stream":
            self.reply(200, "text/event-stream", b"data: ", *pieces, b"\n\n")
        else:
            self.reply(200, "application/json", *pieces)

    def reply(self, status, media_type, *pieces):
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.send_header("content-length", sum(map(len, pieces)))
        self.end_headers()
        self.wfile.writelines(pieces)

    def do_GET(self):
        self.reply(405, "application/json")


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*sys.argv[2:])
with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
