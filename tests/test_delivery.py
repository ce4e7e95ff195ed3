"""Webhooks to a real HTTP server, and MQTT through a real broker."""

import base64
import http.server
import json
import signal
import threading

import paho.mqtt.client as paho
import pytest
from standardwebhooks import Webhook

from tests.processes import Mosquitto, ask, wait_for
from tests.scenes import jpeg, pair

PAIR = jpeg(pair())
SECRET = "whsec_" + base64.b64encode(b"a secret for the tests only").decode()


class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event, status = Webhook(SECRET).verify(body, dict(self.headers)), self.server.status
        assert self.headers["webhook-id"] == event["id"]
        self.server.answering.wait()
        if status == 204:
            self.server.taken.append(event)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.taken, server.status, server.answering = [], 204, threading.Event()
        server.answering.set()
        address = f"http://127.0.0.1:{server.server_port}/hook?private"
        server.settings = {"webhook_url": address, "webhook_secret": SECRET}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def visit(server):
    session = server.create()
    with server.stream(session) as stream:
        assert len(ask(stream, PAIR).events) == 2
    server.delete(session)


def first_of_each(events):
    return list({event["id"]: event for event in events}.values())


def test_a_webhook_that_hangs_or_fails_holds_up_nothing_and_misses_nothing(start_server, receiver):
    receiver.status = 500
    receiver.answering.clear()
    server = start_server(**receiver.settings)
    visit(server)
    visit(server)
    wait_for(lambda: server.metric("facetrack_delivery_lag_seconds") > 0)
    receiver.answering.set()
    wait_for(lambda: server.metric("facetrack_delivery_failures_total") >= 2)
    server.stop()
    receiver.status = 204
    server.start()
    wait_for(lambda: len(receiver.taken) == 8)
    server.stop(signal.SIGTERM)
    server.start()
    visit(server)
    wait_for(lambda: server.metric("facetrack_delivered_events_total") == 4)
    assert receiver.taken == server.events()
    wait_for(lambda: server.metric("facetrack_delivery_lag_seconds") == 0)
    assert not [log for log in server.folder.glob("*.log") if "private" in log.read_text()]


def test_one_replica_delivers_and_another_takes_over(redis_server, start_server, receiver):
    replicas = [start_server(redis_url=redis_server.url, **receiver.settings) for _ in range(2)]
    for replica in replicas:
        visit(replica)

    def counts():
        return [each.metric("facetrack_delivered_events_total") for each in replicas]

    wait_for(lambda: sorted(counts()) == [0, 8])
    assert receiver.taken == replicas[0].events()
    replicas.pop(counts().index(8)).stop()
    redis_server.stop()
    redis_server.start()
    wait_for(lambda: replicas[0].http.get("/readyz").is_success)
    visit(replicas[0])
    wait_for(lambda: len(first_of_each(receiver.taken)) == 12)
    assert first_of_each(receiver.taken) == replicas[0].events()


def test_events_trimmed_before_their_delivery_are_counted(start_server, receiver):
    server = start_server(max_events=2, **receiver.settings)
    server.post(server.create(), PAIR)
    wait_for(lambda: len(receiver.taken) == 2)
    receiver.status = 503
    visit(server)
    wait_for(lambda: server.metric("facetrack_delivery_gaps_total") == 1)
    receiver.status = 204
    wait_for(lambda: receiver.taken[2:] == server.events())


def test_mqtt_resumes_after_a_restart_of_either_end(tmp_path, start_server):
    taken, subscribed = [], threading.Event()
    with Mosquitto(tmp_path, "shop", "p@ss/word") as broker:
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, "reader", clean_session=False)
        client.username_pw_set("shop", "p@ss/word")
        client.reconnect_delay_set(0.1, 0.1)
        client.on_message = lambda _, __, sent: taken.append(
            json.loads(sent.payload) | {"topic": sent.topic}
        )
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", broker.port)
        client.subscribe("facetrack/#", qos=1)
        client.loop_start()
        try:
            assert subscribed.wait(20)
            server = start_server(mqtt_url=f"mqtt://shop:p%40ss%2Fword@127.0.0.1:{broker.port}")
            visit(server)
            wait_for(lambda: len(taken) == 4)
            broker.stop(signal.SIGTERM)
            visit(server)
            wait_for(lambda: server.metric("facetrack_delivery_failures_total"))
            broker.start()
            wait_for(lambda: len(first_of_each(taken)) == 8)
            server.stop()
            server.start()
            visit(server)
            wait_for(lambda: len(first_of_each(taken)) == 12)
        finally:
            client.disconnect()
            client.loop_stop()
    assert first_of_each(taken) == [
        each | {"topic": f"facetrack/{each['session']}/{each['type']}"} for each in server.events()
    ]
    logs = "".join(log.read_text() for log in tmp_path.glob("server-*.log"))
    assert "delivery failed" in logs and "p%40ss" not in logs and "p@ss" not in logs
