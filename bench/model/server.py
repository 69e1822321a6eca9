"""llama-server, on a free port of the loopback address."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

ADDRESS = "127.0.0.1"


class Server:
    log = ""  # all that it printed, once it has ended

    def __init__(self) -> None:
        with socket.create_server((ADDRESS, 0)) as listener:
            self.port = listener.getsockname()[1]

    def _ask(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        with closing(http.client.HTTPConnection(ADDRESS, self.port, timeout=600)) as connection:
            connection.request(method, path, body and json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)

    def is_ready(self) -> bool:
        try:
            return self._ask("GET", "/health")[0] == 200
        except ConnectionError:
            return False

    def complete(self, request: dict[str, Any]) -> Any:
        status, answer = self._ask("POST", "/completion", request)
        if status != 200:
            raise RuntimeError(f"llama-server answered {status}: {answer}")
        return answer


@contextmanager
def serving(command: Sequence[object]) -> Iterator[Server]:
    server = Server()
    arguments = [*map(str, command), "--host", ADDRESS, "--port", str(server.port), "--offline"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(arguments, stdout=log, stderr=log)
        try:
            while process.poll() is None and not server.is_ready():
                time.sleep(0.05)
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"llama-server ended:\n{log.read()}")
            yield server
        finally:
            process.terminate()
            process.wait()
            log.seek(0)
            server.log = log.read()
