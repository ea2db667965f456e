"""Records the replies that the fake server plays back.

Usage, with up.sh and worker.py running: record.py PORT > tests/suite/temporal/recorded.json
"""

import json
import sys
import time
import uuid
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

BASE = f"http://127.0.0.1:{int(sys.argv[1])}/api/v1/namespaces/default/"
# Never read, and some name the machine.
DROPPED = ("stackTrace", "identity", "lastWorkerIdentity", "autoResetPoints", "requestIdInfos", "BuildIds", "taskId")
http = build_opener(ProxyHandler({}))


def trimmed(fields):
    if fields.get("kind") == "TASK_QUEUE_KIND_STICKY":
        fields["name"] = "sticky"
    return {key: value for key, value in fields.items() if key not in DROPPED}


def call(path, body=None, **query):
    url = f"{BASE}{path}?{urlencode({**query, 'noPayloadShorthand': ''})}"
    try:
        reply = http.open(url, None if body is None else json.dumps(body).encode(), 70)
    except HTTPError as error:
        reply = error
    return json.load(reply, object_hook=trimmed)


def start(kind, *arguments, queue="holdpoint"):
    path = f"workflows/recorded-{uuid.uuid4().hex[:8]}"
    call(path, {"workflowType": {"name": kind}, "taskQueue": {"name": queue}, "input": arguments})
    return path


def stage(path, mark):
    """The run's description and history, once the description holds `mark`."""
    while mark not in json.dumps(described := call(path)):
        time.sleep(0.1)
    return {"describe": described, "events": call(path + "/history")["history"]["events"]}


def waiting(kind, *arguments):
    path = start(kind, *arguments)
    return path, stage(path, "HoldpointGates")


def vote(path, decision, by="alice", **more):
    answer = {"gate": "review#1", "by": by, "decision": decision, **more}
    request = {"meta": {"updateId": str(uuid.uuid4())}, "input": {"args": [answer]}}
    wait = {"lifecycleStage": "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED"}
    return call(path + "/update/holdpoint_answer", {"request": request, "waitPolicy": wait})


SINGLE = {"title": "Ship it?", "schema": {"enum": ["now", "later"]}}
recorded = {"search_attributes": call("search-attributes")}
recorded["unregistered"] = call("workflows", query="Unknown IS NOT NULL")

run, recorded["waiting"] = waiting("Single", SINGLE)
recorded["refused"] = vote(run, "approve", gate="review#0")
recorded["accepted"] = vote(run, "approve", value="now")
recorded["approved"] = stage(run, "STATUS_COMPLETED")
recorded["closed"] = vote(run, "approve", value="now")

run, _ = waiting("Single", SINGLE)
vote(run, "reject", comment="needs tests")
recorded["rejected"] = stage(run, "STATUS_COMPLETED")

for verb, name, mark in [("cancel", "cancelled", "STATUS_CANCELED"), ("terminate", "terminated", "STATUS_TERMINATED")]:
    run, _ = waiting("Single", SINGLE)
    call(f"{run}/{verb}", {"reason": "not needed"})
    recorded[name] = stage(run, mark)

# Due in a century, so that the recording stays open.
run, _ = waiting("Release", {"version": "1.4.0", "author": "ana", "transcript_lines": 2, "timeout": 3e9})
vote(run, "approve", by="bo", comment="diff is small")
recorded["half_signed"] = stage(run, "HoldpointGates")

recorded["stuck"] = stage(start("Ordinary", "stuck"), "TemporalReportedProblems")
recorded["retrying"] = stage(start("Ordinary", "retrying"), "bank unavailable")
run = start("Single", SINGLE, queue="nobody")
recorded["no_worker"] = stage(run, "STATE_SCHEDULED")
recorded["admitted"] = vote(run, "approve", value="now")
print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in recorded.items()) + "\n}")
