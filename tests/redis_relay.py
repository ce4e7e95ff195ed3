"""A TCP relay on loopback, to put faults between a server and its Redis."""

import contextlib
import socket
import socketserver
import threading


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, self.is_mute = self.server, False
        with contextlib.suppress(OSError), socket.create_connection(relay.target) as upstream:
            threading.Thread(target=self.pass_replies, args=[upstream], daemon=True).start()
            while (data := self.request.recv(1 << 20)) and not relay.is_cut:
                if relay.before_commit and b'"operation":"commit"' in data:
                    action, relay.before_commit = relay.before_commit, None
                    action(self)
                upstream.sendall(data)

    def pass_replies(self, upstream):
        with contextlib.suppress(OSError):
            while data := upstream.recv(1 << 20):
                if not self.is_mute:
                    self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    """A new `target` applies to new connections only, as a change of DNS does."""

    daemon_threads, block_on_close = True, False
    is_cut, before_commit = False, None

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.url = ("127.0.0.1", port), f"redis://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
