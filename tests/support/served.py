"""A review server in this process, and requests to it as its page makes them."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from fuzzydist.commands.review import opened_review
from fuzzydist.settings import Settings
from tests.support.servers import wait_until


class Client:
    def __init__(self, address):
        self.address, self.parts = address, urlsplit(address)

    def send(self, path, body=None, headers=None, query=None):
        """Return the status, the content and the headers."""
        connection = HTTPConnection(self.parts.netloc, timeout=120)
        query = self.parts.query if query is None else query
        connection.request("GET" if body is None else "POST", f"{path}?{query}", body, headers or {})
        with connection.getresponse() as response:
            return response.status, response.read(), response.headers

    def call(self, request, status=200, **values):
        found, content, _ = self.send(f"/api/{request}", json.dumps(values))
        assert found == status, content
        return json.loads(content) if status == 200 else content.decode()

    def finish_task(self):
        wait_until(lambda: not self.call("task")["is_running"])
        return self.call("task")

    def apply(self):
        self.call("apply")
        task = self.finish_task()
        assert task["error"] is None, task
        return task

    def teach(self, name, shows, rounds=1):
        """Answer some rounds by what `shows` says of each `uri`. Return the reply that follows them."""
        for _ in range(rounds):
            for image in self.call("teach", name=name, skipped=[])["questions"]:
                self.call("answer", name=name, id=image["id"], shows=shows(image["uri"]))
        return self.call("teach", name=name, skipped=[])

    def check(self, name, precision, shows):
        while (state := self.call("check", name=name, precision=precision))["questions"]:
            image = state["questions"][0]
            self.call("audit", name=name, id=image["id"], shows=shows(image["uri"]))
        return state


@contextmanager
def review_server(out, **options):
    with opened_review(str(out), Settings.of(**options)) as (desk, address):
        worker = threading.Thread(target=desk.tasks.work)
        worker.start()
        try:
            yield Client(address)
        finally:
            desk.tasks.stop()
            worker.join()
