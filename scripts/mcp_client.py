"""Uses `holdpoint mcp` as an assistant would, on both protocol lifecycles. Started by scripts/check-mcp-client."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp.client import Client
from mcp.client.stdio import StdioServerParameters
from mcp.types import Implementation

WORKFLOW = """
name: refund
steps:
  - id: amount
    gate: input
    with: {order: "{{ params.order }}"}
    answer: {type: object, required: [euros], properties: {euros: {type: number}}}
  - id: sign
    gate: approval
output: "{{ steps.amount }}"
"""


def expect(what: str, holds: bool, seen: object) -> None:
    if not holds:
        raise AssertionError(f"{what}: {seen}")
    print(f"ok {what}")


async def call(client: Any, tool: str, **arguments: object) -> Any:
    result = await client.call_tool(tool, arguments)
    reply = json.loads(result.content[0].text)
    if bool(result.is_error) != isinstance(reply.get("error"), dict):
        raise AssertionError(f"isError disagrees with the reply: {result}")
    return reply


async def check(holdpoint: str, mode: str, project: Path) -> None:
    (project / "holdpoint.toml").touch()
    (project / "refund.yaml").write_text(WORKFLOW)
    env = {"PATH": os.defpath, "HOME": str(project), "HOLDPOINT_USER": "carol"}
    server = StdioServerParameters(command=holdpoint, args=["mcp"], cwd=project, env=env)
    async with Client(server, mode=mode, client_info=Implementation(name="python-check", version="1")) as client:
        print(f"protocol {client.protocol_version}")
        tools = [tool.name for tool in (await client.list_tools()).tools]
        expect("eight tools", len(set(tools)) == 8, tools)
        listed = await call(client, "list_workflows")
        expect("the workflow is listed", [row["file"] for row in listed["workflows"]] == ["refund.yaml"], listed)

        run = await call(client, "start_run", file="refund.yaml", params={"order": 4411})
        size = len(json.dumps(run, separators=(",", ":")))
        expect(f"a waiting run in {size} bytes", run["status"] == "waiting" and size < 1000, run)
        expect("who started it", (run["started_by"], run["assistant"]) == ("carol", "python-check"), run)

        reply = await call(client, "answer_gate", gate_id=run["gate"]["gate_id"], answer={"euros": "many"})
        expect("a misfit is refused", reply["error"]["code"] == "INVALID_ANSWER", reply)
        run = await call(client, "answer_gate", gate_id=run["gate"]["gate_id"], answer={"euros": 12.5})
        expect("an input gate is answered", run["gate"]["kind"] == "approval", run)
        reply = await call(client, "answer_gate", gate_id=run["gate"]["gate_id"], answer=None)
        expect("an approval is refused", reply["error"]["code"] == "NOT_ALLOWED", reply)
        reply = await call(client, "start_run", file="../refund.yaml")
        expect("a file outside the project is refused", reply["error"]["code"] == "NOT_ALLOWED", reply)

        approve = [holdpoint, "--as", "dana", "--detach", "approve", run["gate"]["gate_id"]]
        await asyncio.to_thread(subprocess.run, approve, cwd=project, env=env, check=True, capture_output=True)
        run = await call(client, "inspect_run", run_id=run["run_id"], wait_seconds=45)
        expect("a person's approval is seen", run["output"] == {"euros": 12.5}, run)
        page = await call(client, "list_runs", status="completed")
        expect("it is listed", [row["run_id"] for row in page["runs"]] == [run["run_id"]], page)
        trace = await call(client, "read_trace", run_id=run["run_id"], start=1, limit=2)
        expect("a slice of its trace", [entry["index"] for entry in trace["entries"]] == [1, 2], trace)

        asked = await call(client, "ask_person", title="Refund the postage too?", inputs={"euros": 4})
        expect("a question waits for a person", asked["gate"]["you_can_answer"] is False, asked)
        asked = await call(client, "cancel_run", run_id=asked["run_id"])
        expect("it is withdrawn", asked["status"] == "cancelled", asked)


if __name__ == "__main__":
    for lifecycle in ("auto", "legacy"):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(check(str(Path(sys.argv[1]).resolve()), lifecycle, Path(folder)))
