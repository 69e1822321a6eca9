"""`vllm serve` on tilekey, on the loopback address."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import openai

ENVIRONMENT = {
    "VLLM_PLUGINS": "tilekey",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
_MOST_SECONDS = 600


@contextmanager
def serving(model: object, *options: object) -> Iterator[Any]:
    """Give a client of the server. One that does not start is an error, with the end of its log."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("vllm"), "serve", model, *options]
    command += ["--host", "127.0.0.1", "--port", port]
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    with tempfile.TemporaryFile("w+") as log:
        env = os.environ | ENVIRONMENT
        server = subprocess.Popen(list(map(str, command)), env=env, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _MOST_SECONDS
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(openai.APIConnectionError):
                    client.models.list()
                    break
                time.sleep(0.5)
            else:
                log.seek(0)
                raise RuntimeError(f"vLLM did not start:\n{log.read()[-6000:]}")
            yield client
        finally:
            server.terminate()
            server.wait()
