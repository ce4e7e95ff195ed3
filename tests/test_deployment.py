"""The compose topology as plain processes, on the same configuration files."""

import contextlib
import json
import signal
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from facetrack.client import connect
from tests.processes import ROOT, Endpoint, Process, free_port, program, wait_for
from tests.scenes import carphone, events, jpeg

REPLICA_HOSTS = ("127.0.0.2", "127.0.0.3")


class ComposeDns(socketserver.BaseRequestHandler):
    """Answers as Docker does: the service's name has one address for each replica."""

    def handle(self):
        query, socket = self.request
        head = query[:2] + bytes.fromhex("8180 0001 0002 0000 0000") + query[12:]
        record = bytes.fromhex("c00c 0001 0001 00000005 0004")
        addresses = (bytes(map(int, host.split("."))) for host in REPLICA_HOSTS)
        socket.sendto(head + b"".join(record + each for each in addresses), self.client_address)


@contextlib.contextmanager
def proxy(folder, replica_port, pem=None):
    """With `pem`, which holds a certificate and its key, it speaks TLS."""
    tls = f" ssl; ssl_certificate {pem}; ssl_certificate_key {pem}" if pem else ""
    with socketserver.UDPServer(("127.0.0.1", 0), ComposeDns) as dns:
        threading.Thread(target=dns.serve_forever, daemon=True).start()
        port, config = free_port(), (ROOT / "docker/nginx.conf").read_text()
        for old, new in {
            "/tmp/": f"{folder}/",
            "listen 8080": f"listen 127.0.0.1:{port}{tls}",
            "127.0.0.11": f"127.0.0.1:{dns.server_address[1]}",
            "facetrack:8000": f"facetrack:{replica_port}",
        }.items():
            assert old in config
            config = config.replace(old, new)
        (folder / "nginx.conf").write_text(config)
        with Process() as nginx:
            command = [
                program("nginx"),
                "-e",
                "stderr",
                "-c",
                folder / "nginx.conf",
                "-g",
                "daemon off;",
            ]
            nginx.launch(command, folder / "nginx.log")
            yield f"http{'s' * bool(pem)}://127.0.0.1:{port}"
        dns.shutdown()


def test_a_stream_through_the_proxy_outlives_its_replica(tmp_path, redis_server, start_server):
    port, key_file = free_port(), tmp_path / "key"
    entry = {"wrapper": ["sh", ROOT / "docker/entrypoint.sh"], "api_key": "", "key_file": key_file}
    with ThreadPoolExecutor(2) as pool:
        replicas = list(
            pool.map(
                lambda host: start_server(
                    host=host, port=port, redis_url=redis_server.url, **entry
                ),
                REPLICA_HOSTS,
            )
        )
    key = key_file.read_text().strip()
    assert all(
        key not in each.log.read_text() and "show_it" in each.log.read_text() for each in replicas
    )
    with proxy(tmp_path, port) as url:
        front = Endpoint(url, key)
        wait_for(lambda: front.http.get("/readyz").is_success)
        assert Endpoint(url).http.post("/sessions").status_code == 401
        large = jpeg(carphone()[0]) + bytes(3_000_000)
        assert all(front.post(front.create(), large).json()["faces"] for _ in range(4))
        # A refusal that is sent before the body has been read must still reach the client.
        unknown = {"id": "0" * 32}
        for _ in range(8):
            assert Endpoint(url).post(front.create(), large).status_code == 401
            assert front.post(unknown, large).status_code == 404
            assert front.post(front.create(), bytes(17_000_000)).status_code == 413
        with connect(url, key) as session:
            answers = list(session.stream(carphone()[:60]))
            wait_for(lambda: "state:face:1" in redis_server.fields({"id": session.created.id}))
            (holder,) = (each for each in replicas if "stream opened" in each.log.read_text())
            holder.stop(signal.SIGKILL)
            answers += session.stream(carphone()[60:])
    assert len(answers) == 120 and events(answers) == [("appeared", 1)]


def test_compose_publishes_only_the_proxy_on_loopback_and_its_files_exist():
    printed = subprocess.check_output(
        [program("docker-compose"), "config", "--format=json"], cwd=ROOT
    )
    services = json.loads(printed)["services"]
    ports = [
        (name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", ())
    ]
    assert ports == [("proxy", "127.0.0.1")] and services["facetrack"]["deploy"]["replicas"] == 2
    for service in services.values():
        assert all(
            (ROOT / v["source"]).is_file() for v in service["volumes"] if v["type"] == "bind"
        )
    assert "healthcheck" in services["redis"] and "HEALTHCHECK" in (ROOT / "Dockerfile").read_text()
