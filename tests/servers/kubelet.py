"""A stand-in for a node, which runs each Pod's command as a plain process.

It supplies the Pod's variables, Secret and volumes, reports its status, and serves logs and port forwards.
All Pods share loopback, so a scheduler is given ports of its own there, in place of its Service's name. Images,
probes, limits and NetworkPolicies have no effect: tests/vm has a real kubelet. Any image but IMAGE fails to be
pulled, and so does that one while `registry_down` is set.
"""

import asyncio
import base64
import os
import re
import ssl
import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import pytest
from aiohttp import web

from tests.servers.kube import HERE
from tests.servers.processes import free_ports, is_listening, running

IMAGE = "daskboot"
FINISHED = "finished"  # an image whose Pods succeed at once, with no process


class Kubelet:
    def __init__(self, kube):
        self.kube, self.processes, self.reported = kube, {}, {}
        self.api = kube.api
        self.ports = defaultdict(lambda: free_ports(1)[0])  # by a job's name, and the port in its scheduler's Pod
        self.stopped = threading.Event()
        self.registry_down = False

    async def serve(self):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self.kube.folder / "certificate.pem", self.kube.folder / "key.pem")
        application, (port,) = web.Application(), free_ports(1)
        application.router.add_get("/portForward/{namespace}/{pod}", self.forward)
        application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self.log)
        runner = web.AppRunner(application, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        self.api.post("/api/v1/nodes", json={"metadata": {"name": "node"}, "status": status}).raise_for_status()
        try:
            while not await asyncio.to_thread(self.stopped.wait, 0.3):
                for pod in self.api.get(f"{HERE}/pods").json()["items"]:
                    self.tend(pod)
        finally:
            for _, stack in self.processes.values():
                stack.close()
            await runner.cleanup()

    def tend(self, pod):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        (container,) = pod["spec"]["containers"]
        if "deletionTimestamp" in pod["metadata"]:
            self.processes.pop(uid, (None, ExitStack()))[1].close()
            self.api.delete(f"{HERE}/pods/{name}", params={"gracePeriodSeconds": 0})
        elif "nodeName" not in pod["spec"]:
            binding = {"metadata": {"name": name}, "target": {"name": "node"}}
            self.api.post(f"{HERE}/pods/{name}/binding", json=binding)
        elif container["image"] == FINISHED:
            self.report(pod, "Succeeded", {"terminated": {"exitCode": 0}})
        elif container["image"] != IMAGE or self.registry_down:
            self.report(pod, "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": container["image"]}})
        elif uid not in self.processes and (missing := self.missing_secret(container)):
            waiting = {"reason": "CreateContainerConfigError", "message": f'secret "{missing}" not found'}
            self.report(pod, "Pending", {"waiting": waiting})
        elif uid not in self.processes:
            self.processes[uid] = self.start(pod, container)
        elif (code := self.processes[uid][0].poll()) is not None:
            message = (self.kube.folder / f"{name}.log").read_text()[-2048:] if code else ""
            ended = {"terminated": {"exitCode": code, "message": message}}
            self.report(pod, "Failed" if code else "Succeeded", ended)
        elif container["name"] != "scheduler" or is_listening(self.port_of(name)):
            self.report(pod, "Running", {"running": {}})

    def start(self, pod, container):
        folders = self.mount(pod, container)
        env = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH", "AWS_EC2_METADATA_DISABLED") if name in os.environ
        }
        for source in container.get("envFrom", []):
            env |= self.secret(source["secretRef"]["name"])
        for variable in container["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                env[variable["name"]] = self.secret(reference["name"])[reference["key"]]
            else:
                env[variable["name"]] = _expanded(str(folders.get(variable["value"], variable["value"])), env)
        if address := env.get("DASK_SCHEDULER_ADDRESS"):
            scheme, host = address.split("://")
            env["DASK_SCHEDULER_ADDRESS"] = f"{scheme}://127.0.0.1:{self.port_of(host)}"
        command = [_expanded(each, env) for each in container["command"]]
        if container["name"] == "scheduler":
            port, dashboard = (self.port_of(pod["metadata"]["name"], each) for each in (8786, 8787))
            command += ["--host=127.0.0.1", f"--port={port}", f"--dashboard-address=127.0.0.1:{dashboard}"]
        stack, log = ExitStack(), self.kube.folder / f"{pod['metadata']['name']}.log"
        cwd = folders[container.get("workingDir", "/tmp")]
        return stack.enter_context(running(command, log, env=env, cwd=cwd)), stack

    def missing_secret(self, container):
        for variable in container["env"]:
            reference = variable.get("valueFrom", {}).get("secretKeyRef")
            if reference and not reference.get("optional") and not self.secret(reference["name"]):
                return reference["name"]
        return None

    def secret(self, name):
        data = self.api.get(f"{HERE}/secrets/{name}").json().get("data", {})
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def mount(self, pod, container):
        """A folder for each mount path."""
        folders, volumes = {}, {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            folder = folders[mount["mountPath"]] = self.kube.folder / pod["metadata"]["uid"] / mount["name"]
            folder.mkdir(parents=True)
            if source := volumes[mount["name"]].get("configMap"):
                for file, text in self.api.get(f"{HERE}/configmaps/{source['name']}").json()["data"].items():
                    (folder / file).write_text(text)
        return folders

    def port_of(self, name, port=8786):
        """For the name of a scheduler's Pod or Service."""
        return self.ports[name.rpartition("-scheduler")[0], port]

    def report(self, pod, phase, state):
        if self.reported.get(pod["metadata"]["uid"]) == phase:
            return
        self.reported[pod["metadata"]["uid"]] = phase
        ready, (container,) = phase == "Running", pod["spec"]["containers"]
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        status = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}],
            "containerStatuses": [{"name": container["name"], "ready": ready, "state": state}],
        }
        headers = {"Content-Type": "application/merge-patch+json"}
        self.api.patch(f"{HERE}/pods/{pod['metadata']['name']}/status", json={"status": status}, headers=headers)

    async def log(self, request):
        return web.Response(text=(self.kube.folder / f"{request.match_info['pod']}.log").read_text())

    async def forward(self, request):
        """Each message starts with its channel, 0 for data. A channel's first message holds the port."""
        port = int(request.query["port"])
        link = web.WebSocketResponse()
        await link.prepare(request)
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port_of(request.match_info["pod"], port))
        for channel in (b"\0", b"\1"):
            await link.send_bytes(channel + port.to_bytes(2, "little"))

        async def answer():
            with suppress(ConnectionError):
                while data := await reader.read(2**15):
                    await link.send_bytes(b"\0" + data)
            await link.close()

        answering = asyncio.create_task(answer())
        async for message in link:
            writer.write(message.data[1:])
        answering.cancel()
        writer.close()
        return link


@pytest.fixture(scope="module")
def kubelet(kube_server):
    node = Kubelet(kube_server)
    thread = threading.Thread(target=asyncio.run, args=(node.serve(),))
    thread.start()
    yield node
    node.stopped.set()
    thread.join()


def _expanded(text, env):
    """By Kubernetes' rule: $(NAME) is a variable if there is one, and $$ is a dollar sign."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda match: env.get(match[1], match[0]) if match[1] else "$", text)
