"""Puts agent gates to a real model in each wire format. Started by scripts/check-real-model.

The model is too small to judge anything, so the checks are of shape, never of opinion.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RISK = {"type": "object", "required": ["risk"], "properties": {"risk": {"enum": ["low", "high"]}}}
# The server's grammar does not enforce `not`, so each call is whole and holdpoint refuses it.
IMPOSSIBLE = {**RISK, "propertyNames": {"not": {"const": "risk"}}}


@dataclass
class Peer:
    holdpoint: Path
    url: str
    provider: str
    api: str = "chat"

    @property
    def name(self) -> str:
        return f"openai {self.api}" if self.provider == "openai" else self.provider

    def ask(self, schema: object, report: str = "A typo in a comment was fixed.", settings: str = "") -> Any:
        """Returns the run, with its transcript under `said`."""
        gate = {"id": "judge", "gate": "agent", "title": "Rate the risk.", "with": {"report": report}, "answer": schema}
        with tempfile.TemporaryDirectory() as project:
            Path(project, "flow.yaml").write_text(
                json.dumps({"name": "real", "steps": [gate], "output": "{{ steps.judge }}"})
            )
            Path(project, "holdpoint.toml").write_text(
                f'[agent_gates]\ndefault = "peer"\n[agents.peer]\nprovider = "{self.provider}"\nmodel = "peer"\n'
                f'base_url = "{self.url}"\napi = "{self.api}"\nstall_timeout = "10m"\n'
                f"extra = {{parallel_tool_calls = false}}\n{settings}"
            )
            run = self.command(project, "run", "flow.yaml")
            run["said"] = self.command(project, "transcript", run["run_id"])
            return run

    def command(self, project: str, *arguments: str) -> Any:
        env = {"PATH": os.defpath, "HOME": project}
        done = subprocess.run(
            [self.holdpoint, "--json", *arguments], cwd=project, env=env, stdout=subprocess.PIPE, check=False
        )
        return json.loads(done.stdout)

    def expect(self, what: str, holds: bool, run: Any) -> None:
        if not holds:
            sys.exit(f"FAILED {self.name}: {what}\n{json.dumps(run, indent=2)}")
        print(f"ok {self.name}: {what}", flush=True)


def count(run: Any, kind: str) -> int:
    return sum(passage["kind"] == kind for passage in run["said"])


def failed_with(run: Any, cause: str) -> bool:
    return bool(run["status"] == "waiting" and run["attention"]["reason"] == "agent_failed") and (
        cause in run["agent"]["error"]
    )


def check(peer: Peer) -> None:
    run = peer.ask(RISK)
    peer.expect("an object answer", run["status"] == "completed" and run["output"]["risk"] in ("low", "high"), run)
    usage = run["agent"]["usage"]
    peer.expect("tokens are counted", usage["input_tokens"] > 100 and usage["output_tokens"] > 0, run)
    peer.expect("the call is in the transcript", count(run, "tool_call") > 0, run)

    run = peer.ask({"enum": ["low", "high"]})
    peer.expect("an answer wrapped in `value`", run["output"] in ("low", "high"), run)

    run = peer.ask(IMPOSSIBLE, settings="max_iterations = 2")
    second_turn = count(run, "tool_result") == 2 and failed_with(run, "cannot accept the answer")
    peer.expect("a second turn after a misfit, then a failure", second_turn, run)

    run = peer.ask(RISK, settings="max_tokens = 12")
    # On the Responses API, llama.cpp calls such a reply complete, and leaves the unfinished call out.
    cause = "no tool call" if peer.api == "responses" else "token limit"
    peer.expect("a reply cut at the token limit fails", failed_with(run, cause), run)

    run = peer.ask(RISK, report="word " * 6000)
    peer.expect("a prompt past the context size fails", failed_with(run, "answered 400"), run)


if __name__ == "__main__":
    for wire in (("openai", "responses"), ("openai", "chat"), ("anthropic",)):
        check(Peer(Path(sys.argv[1]).resolve(), sys.argv[2], *wire))
