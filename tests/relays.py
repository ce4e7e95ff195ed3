"""What stands between a client and a server: a proxy, and TLS. All of it is on loopback."""

import contextlib
import selectors
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit

import trustme

# Only the proxy below knows this name.
FAR_HOST = "tracker.test"


@contextlib.contextmanager
def serving(server):
    server.daemon_threads, server.handle_error = True, lambda *_: None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def private_tls(ca_file):
    """A server's context, whose certificate is from a new authority that `ca_file` then holds."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1", FAR_HOST).configure_cert(context)
    return context


def _join(near, port, first=b""):
    with socket.create_connection(("127.0.0.1", port)) as far, selectors.DefaultSelector() as ready:
        far.sendall(first)
        ready.register(near, selectors.EVENT_READ, far)
        ready.register(far, selectors.EVENT_READ, near)
        while True:
            for key, _ in ready.select():
                if not (data := key.fileobj.recv(1 << 16)):
                    return
                key.data.sendall(data)


def tls_front(port, context):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with context.wrap_socket(self.request, server_side=True) as secured:
                _join(secured, port)

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def proxy(refusal=None):
    """It keeps the head of each connection's first request in `heard`."""

    class Handler(socketserver.StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
            self.server.heard.append(head.decode())
            method, target, _ = head.decode().split(maxsplit=2)
            if refusal:
                self.wfile.write(f"HTTP/1.1 {refusal} No\r\nContent-Length: 0\r\n\r\n".encode())
            elif method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                _join(self.request, int(target.rpartition(":")[2]))
            else:
                url = urlsplit(target)
                head = head.replace(target.encode(), url.path.encode(), 1)
                _join(self.request, url.port, head + b"Connection: close\r\n\r\n")

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.heard = []
    return serving(server)


def address(server):
    return f"127.0.0.1:{server.server_address[1]}"
