"""`make test-model`: the operator before a real model server and a real nginx, each frozen in turn."""

import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import urllib3

from hack.show import PATIENCE, await_event, event_message, expect, heading, perform, say
from tests.rig import Cluster, Operator, crds, objects, wait_for
from tests.rig.ports import free_port
from tests.rig.process import Process
from tests.rig.tools import REPO, tool

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMESPACE, NAME = "models", "smollm"
SETTINGS = {"probe": {"interval": "2s", "timeout": "5s"}, "stuck": {"after": "5m", "startup": "20m"}}
# The first start downloads the model.
LOAD_TIMEOUT = 600

# One process, so that one signal freezes all of it. Started by root, it needs a user that exists.
NGINX_CONFIG = """
daemon off;
master_process off;
user {user};
pid {directory}/nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path {directory}/nginx;
  proxy_temp_path {directory}/nginx;
  server {{
    listen {address};
    location /{namespace}/{name}/ {{
      proxy_pass http://{engine}/;
      proxy_http_version 1.1;
      proxy_buffering off;
    }}
  }}
}}
"""


class Listening(NamedTuple):
    process: Process
    address: str


def play(stack: ExitStack, directory: Path) -> None:
    heading("llm-health before a real model server")
    say(f"Starting transformers serve {MODEL} ...")
    engine = start_engine(stack, directory)
    crd_set = "current" if "current" in crds.SETS else "own"
    whose = "the real upstream CRDs" if crd_set == "current" else "our own CRDs"
    say(f"Starting etcd and kube-apiserver, with the chart and {whose} ...")
    cluster = stack.enter_context(Cluster(directory, crd_set))
    service, *children = objects.one_way(objects.llm_stack(NAMESPACE, NAME, model=MODEL))
    service["spec"]["model"]["uri"] = f"hf://{MODEL}"
    cluster.apply(objects.namespace(NAMESPACE), service, *children)
    wait_for(lambda: ask(engine, ""), LOAD_TIMEOUT)
    say("Starting nginx as the gateway ...")
    gateway = start_gateway(stack, directory, engine)
    answer = wait_for(lambda: ask(gateway, f"/{NAMESPACE}/{NAME}"), PATIENCE)
    say(f'Asked through nginx for the capital of France, the model says: "{answer}"')
    say("The service's status is written by this script, and says Ready throughout.")
    say("Probes go every {interval} and time out after {timeout}.".format(**SETTINGS["probe"]))

    heading("Start llm-health run")
    began = time.monotonic()
    operator = Operator(cluster, directory / "operator", gateway=gateway, engine=engine, **SETTINGS)
    stack.enter_context(operator)

    def reaches(state: str, since: float, *findings: tuple[str, str]) -> None:
        wait_for(lambda: operator.serving(NAME), PATIENCE, equals=state)
        say(f"{state} after {time.monotonic() - since:.1f} s", "red" if findings else "green")
        expect("the findings", tuple((f["reason"], f["layer"]) for f in operator.findings()), findings)

    def shows(event: dict) -> None:
        say(f"{event['type']} {event['reason']}")
        event_message(event, indent=4)

    reaches("ok", began)
    expect("the Events of a healthy service", cluster.events(service), [])
    faults = [("the model server", engine, "engine"), ("nginx", gateway, "gateway")]
    for number, (title, server, layer) in enumerate(faults, start=1):
        heading(f"Freeze {title} with SIGSTOP")
        server.process.signal(signal.SIGSTOP)
        reaches("down", time.monotonic(), ("RouteTimeout", layer))
        shows(await_event(cluster, service, "RouteTimeout", f"[{layer}]"))

        heading(f"Thaw {title} with SIGCONT")
        server.process.signal(signal.SIGCONT)
        reaches("ok", time.monotonic())
        shows(await_event(cluster, service, "Recovered", number=number))

    reasons = [event["reason"] for event in cluster.events(service)]
    expect("the Events", reasons, ["RouteTimeout", "Recovered"] * len(faults))
    heading("Passed: every state, layer and Event was right")


def start_engine(stack: ExitStack, directory: Path) -> Listening:
    """It inherits our environment, which may say where models are cached and fetched."""
    port = free_port()
    serve = [REPO / ".venv-model/bin/transformers", "serve", MODEL, "--device", "cpu"]
    process = Process([*serve, "--host", "127.0.0.1", "--port", port], directory / "model.log")
    stack.callback(process.kill)
    return Listening(process, f"127.0.0.1:{port}")


def start_gateway(stack: ExitStack, directory: Path, engine: Listening) -> Listening:
    address, config = f"127.0.0.1:{free_port()}", directory / "nginx.conf"
    config.write_text(
        NGINX_CONFIG.format(
            user=f"{directory.owner()} {directory.group()}",
            directory=directory,
            address=address,
            namespace=NAMESPACE,
            name=NAME,
            engine=engine.address,
        )
    )
    process = Process([tool("nginx"), "-e", "stderr", "-c", config], directory / "nginx.log")
    stack.callback(process.kill)
    return Listening(process, address)


def ask(server: Listening, prefix: str) -> str:
    server.process.require_running()
    question = {"role": "user", "content": "What is the capital of France?"}
    body = {"model": MODEL, "messages": [question], "max_tokens": 8}
    url = f"http://{server.address}{prefix}/v1/chat/completions"
    try:
        reply = urllib3.request("POST", url, json=body, retries=False, timeout=PATIENCE)
    except urllib3.exceptions.HTTPError as error:
        raise ConnectionError(f"POST {url}: {error}") from None
    if reply.status != 200:
        raise RuntimeError(f"POST {url}: {reply.status} {reply.data!r}\n{server.process.output()[-4000:]}")
    return reply.json()["choices"][0]["message"]["content"]


if __name__ == "__main__":
    perform(play)
