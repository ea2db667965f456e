"""Records the replies that the fake server plays back.

Usage, with up.sh running: record.py PORT > tests/suite/langgraph/recorded.json
"""

import json
import sys
from urllib.request import ProxyHandler, Request, build_opener

BASE = f"http://127.0.0.1:{int(sys.argv[1])}"
# Bulky, and never read.
DROPPED = ("parent_checkpoint", "additional_kwargs", "response_metadata", "usage_metadata", "checkpoint_map")
http = build_opener(ProxyHandler({}))


def fetch(path, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    return http.open(Request(BASE + path, data, {"content-type": "application/json", **headers}), timeout=120).read()


def trimmed(fields):
    if "langgraph_api_url" in fields:
        return {key: fields[key] for key in ("source", "step") if key in fields}
    if "langgraph_request_id" in fields:
        return {"langgraph_auth_user_id": fields["langgraph_auth_user_id"]}
    return {key: value for key, value in fields.items() if key not in DROPPED}


def call(path, body=None):
    return json.loads(fetch(path, body), object_hook=trimmed)


class Thread:
    """Keeps the thread, its state and its runs as they stand after each step."""

    def __init__(self, graph, **options):
        self.graph, self.stages = graph, []
        self.path = "/threads/" + call("/threads", {})["thread_id"]
        self.run(**{"input": {"topic": "x"}, **options})

    def keep(self):
        parts = {"thread": "", "state": "/state?subgraphs=true", "runs": "/runs"}
        self.stages.append({name: call(self.path + part) for name, part in parts.items()})
        return self

    def run(self, join=True, **body):
        self.newest = f"{self.path}/runs/" + call(self.path + "/runs", {"assistant_id": self.graph, **body})["run_id"]
        if join:
            call(self.newest + "/join")
        return self.keep()

    def answer(self, value, **options):
        interrupt = self.stages[-1]["state"]["interrupts"][0]["id"]
        return self.run(command={"resume": {interrupt: value}}, **options)

    def cancel(self):
        call(self.newest + "/cancel?wait=true", {})
        return self.keep()


APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}
STREAMED = {"stream_mode": ["messages-tuple", "updates"], "stream_subgraphs": True, "stream_resumable": True}
threads = {
    "ask_text": Thread("ask_text", context={"region": "eu"}).answer("yes"),
    "ask_object": Thread("ask_object"),
    "ask_typed": Thread("ask_typed").answer({"approved": []}).answer({"approved": True}),
    "inbox_list": Thread("inbox_list").answer([{"type": "ignore", "args": None}]),
    "hitl": Thread("hitl", **STREAMED),
    "hitl_stuck": Thread("hitl").answer({"decisions": [APPROVE]}),
    "hitl_per_call": Thread("hitl_per_call").answer(APPROVE),
    "parallel": Thread("parallel").answer("yes"),
    "nested": Thread("nested"),
    "plain": Thread("plain", interrupt_before=["deploy", "announce"]).run(input=None, interrupt_before=["announce"]),
    "again": Thread("again").answer(1).answer(2),
    "answer_cancelled": Thread("ask_text").answer("yes", join=False, after_seconds=600).cancel(),
    "failing": Thread("failing"),
}
hitl = threads["hitl"]
recorded = {"stream": fetch(hitl.newest + "/stream", **{"last-event-id": "-1"}).decode()}
recorded["history"] = call(hitl.path + "/history?limit=100")
hitl.answer({"decisions": [APPROVE, REJECT]})
stuck = threads["hitl_stuck"]
stuck.run(input=None, checkpoint={"checkpoint_id": stuck.stages[-1]["state"]["checkpoint_id"]})
slow = threads["run_cancelled"] = Thread("slow", input={"tokens": 10_000}, join=False)
while call(slow.path + "/state")["next"] != ["write"]:
    pass
slow.keep().cancel()

events = []
for line in recorded["stream"].split("\r\n"):
    if line.startswith("data: "):
        data = json.loads(line[6:], object_hook=lambda fields: {} if "langgraph_node" in fields else trimmed(fields))
        line = "data: " + json.dumps(data)
    events.append(line)
recorded["stream"] = "\r\n".join(events)
recorded["info"] = {"version": call("/info")["version"]}
recorded |= {name: thread.stages for name, thread in threads.items()}
print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in recorded.items()) + "\n}")
