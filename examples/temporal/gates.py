"""Gates for Temporal workflows, which holdpoint lists and answers. See docs/temporal.md.

Create one Gates() in the workflow's __init__, then `await gates.wait(...)`.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NoReturn, NotRequired, TypedDict

from temporalio import activity, workflow
from temporalio.common import SearchAttributeKey
from temporalio.exceptions import ApplicationError

with workflow.unsafe.imports_passed_through():
    from jsonschema import Draft202012Validator
    from referencing import Registry

OPEN_GATES = SearchAttributeKey.for_keyword_list("HoldpointGates")
MEMO_KEY = "holdpoint"
ANSWER_UPDATE = "holdpoint_answer"
TRANSCRIPT_SIGNAL = "holdpoint_transcript"
# Every vote copies the memo into the history, and an oversized memo stalls the run.
MAX_ANSWER_BYTES = 16 * 1024
MAX_GATE_BYTES = 64 * 1024

Status = Literal["approved", "rejected", "timed_out"]


class Vote(TypedDict):
    by: str
    decision: Literal["approve", "reject"]
    at: str
    value: NotRequired[Any]
    comment: NotRequired[str]


class Outcome(TypedDict):
    status: Status
    votes: list[Vote]


@dataclass
class _Gate:
    published: dict[str, Any]
    due: datetime | None
    status: Status | None = None


class Gates:
    def __init__(self) -> None:
        self._open: dict[str, _Gate] = {}
        self._last: dict[str, Any] | None = None
        self._opened = 0
        workflow.set_update_handler(ANSWER_UPDATE, self._answer, validator=self._check)
        # Transcript batches only have to land in the history, where holdpoint reads them.
        workflow.set_signal_handler(TRANSCRIPT_SIGNAL, lambda batch: None)
        # A run that continues as new inherits the ids of the gates that were open.
        if workflow.info().typed_search_attributes.get(OPEN_GATES) and workflow.patched("holdpoint-clear-gates"):
            self._publish()

    async def wait(
        self,
        step: str,
        *,
        title: str,
        kind: Literal["approval", "input"] = "approval",
        inputs: Any = None,
        schema: Mapping[str, Any] | None = None,
        artifacts: Sequence[Mapping[str, str]] = (),
        timeout: float | timedelta | None = None,
        quorum: int = 1,
        approvers: Sequence[str] = (),
        author: str | None = None,
    ) -> Outcome:
        """Open a gate, and return once it is decided. One rejection decides.

        An empty `approvers` admits anyone except `author`. A `timeout` that is a number is in seconds.
        """
        self._opened += 1
        gate_id = f"{step}#{self._opened}"  # a loop must never reuse an id
        now = workflow.now()
        if isinstance(timeout, int | float):
            timeout = timedelta(seconds=timeout)
        if not isinstance(timeout, timedelta | None):
            raise ApplicationError(f"the timeout of gate {gate_id} is not seconds or a timedelta", non_retryable=True)
        due = None if timeout is None else now + timeout
        votes: list[Vote] = []
        published = {
            "id": gate_id,
            "kind": kind,
            "title": title,
            "inputs": inputs or {},
            "schema": schema,
            "artifacts": list(artifacts),
            "opened_at": now.isoformat(),
            "due_at": due and due.isoformat(),
            "policy": {"quorum": quorum, "approvers": list(approvers), "author": author},
        }
        # A copy, so that the workflow cannot change the question while people vote on it.
        frozen = _as_json(gate_id, published)
        if len(frozen) > MAX_GATE_BYTES:
            message = f"gate {gate_id} is over {MAX_GATE_BYTES} bytes; give large artifacts a url instead of text"
            raise ApplicationError(message, non_retryable=True)
        eligible = {_person(name) for name in approvers} - {_person(author or "")}
        if quorum < 1 or (approvers and len(eligible) < quorum):
            raise ApplicationError(f"gate {gate_id} can never reach a quorum of {quorum}", non_retryable=True)
        gate = self._open[gate_id] = _Gate({**json.loads(frozen), "votes": votes}, due)
        self._publish()
        try:
            await workflow.wait_condition(lambda: gate.status is not None, timeout=timeout, timeout_summary=gate_id)
        except TimeoutError:
            gate.status = gate.status or "timed_out"
        except asyncio.CancelledError:
            self._close(gate_id)
            raise
        # Not in `finally`. That also runs when Python collects a dropped workflow, and would write to another one.
        self._close(gate_id)
        return {"status": gate.status or "timed_out", "votes": votes}

    def _close(self, gate_id: str) -> None:
        gate = self._open.pop(gate_id)
        self._last = {**gate.published, "status": gate.status or "cancelled"}
        self._publish()

    def _publish(self, *, index: bool = True) -> None:
        gates = [gate.published for gate in self._open.values()]
        workflow.upsert_memo({MEMO_KEY: {"v": 1, "gates": gates, "last": self._last}})
        if index:
            ids = list(self._open)
            workflow.upsert_search_attributes([OPEN_GATES.value_set(ids) if ids else OPEN_GATES.value_unset()])

    def _check(self, answer: Any) -> None:
        if not (
            isinstance(answer, dict)
            and all(isinstance(answer.get(key), str) and answer[key].strip() for key in ("gate", "by"))
            and answer.get("decision") in ("approve", "reject")
            and isinstance(answer.get("comment", ""), str)
        ):
            _refuse("bad_answer", "need gate, by, and a decision of approve or reject")
        if len(json.dumps(answer)) > MAX_ANSWER_BYTES:
            _refuse("bad_answer", f"the answer is over {MAX_ANSWER_BYTES} bytes")
        gate_id, by = answer["gate"], answer["by"]
        gate = self._open.get(gate_id)
        if gate is None or gate.status is not None:
            _refuse("stale_gate", f"{gate_id} is not waiting")
        # After an outage the fired timer and a late answer reach the worker together.
        if gate.due and workflow.now() >= gate.due:
            _refuse("stale_gate", f"{gate_id} is past its due time")
        policy, schema = gate.published["policy"], gate.published["schema"]
        if _person(by) == _person(policy["author"] or ""):
            _refuse("own_run", f"{by} started this run")
        if policy["approvers"] and _person(by) not in map(_person, policy["approvers"]):
            _refuse("not_approver", f"{by} is not an approver")
        if any(_person(vote["by"]) == _person(by) for vote in gate.published["votes"]):
            _refuse("already_voted", f"{by} has already voted")
        if answer["decision"] == "approve" and schema is not None:
            # An empty registry, so that a remote $ref is never fetched.
            for error in Draft202012Validator(schema, registry=Registry()).iter_errors(answer.get("value")):
                _refuse("bad_value", f"{error.json_path}: {error.message}")

    def _answer(self, answer: Any) -> dict[str, Any]:
        # Not async: nothing may run between the check and the vote.
        gate = self._open[answer["gate"]]
        votes, quorum = gate.published["votes"], gate.published["policy"]["quorum"]
        vote = {key: answer[key] for key in ("by", "decision", "value", "comment") if key in answer}
        votes.append({**vote, "at": workflow.now().isoformat()})
        if answer["decision"] == "reject":
            gate.status = "rejected"
        elif len(votes) >= quorum:
            gate.status = "approved"
        else:
            self._publish(index=False)
        return {"gate": answer["gate"], "status": gate.status or "waiting", "votes": len(votes), "quorum": quorum}


async def send_transcript(step: str, seq: int, entries: Sequence[Mapping[str, str]]) -> None:
    """From an activity, add {"role", "text"} entries to its run's transcript. `seq` counts its calls.

    Each call costs history events, so send sentences or turns, not tokens.
    """
    info = activity.info()
    if info.workflow_id is None:
        raise ApplicationError("only an activity of a workflow has a transcript", non_retryable=True)
    run = activity.client().get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
    await run.signal(TRANSCRIPT_SIGNAL, {"step": step, "attempt": info.attempt, "seq": seq, "entries": list(entries)})


def _as_json(gate_id: str, gate: dict[str, Any]) -> str:
    """By the worker's own converter, which knows dataclasses and datetimes."""
    try:
        return json.dumps(json.loads(workflow.payload_converter().to_payloads([gate])[0].data))
    except (TypeError, ValueError, RuntimeError) as error:
        # Any other error would fail the workflow task, for ever.
        raise ApplicationError(f"gate {gate_id} cannot be shown as JSON: {error}", non_retryable=True) from error


def _person(name: str) -> str:
    """Ana and ana are one person, or a shift key would defeat a quorum."""
    return name.strip().lower()


def _refuse(code: str, message: str) -> NoReturn:
    # The code leads the message, since not every SDK passes on a validator's error type.
    raise ApplicationError(f"{code}: {message}", type=code)
