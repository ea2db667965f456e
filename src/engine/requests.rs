//! Assistants' permission requests. Each is an ask that someone is sitting and waiting for, so its gate
//! opens, and a rule answers it, in the one transaction that makes it.

use serde_json::Value;

use super::ask::invalid;
use super::handle::Engine;
use crate::machine::{GateFacts, Input, Next};
use crate::model::rules::{Question, answering_rules};
use crate::model::{
    Actor, Ask, Code, Decision, GateId, Passage, PermissionRequest, Refusal, Result, Rule,
    RuleAnswer, RunId, RunRecord, Vote, Who, limits,
};
use crate::store::{Tx, new_id};
use crate::workflow::{Step, Workflow};

/// The most transcript that is kept for one request.
const TRANSCRIPT_BYTES: usize = 1 << 20;
const CONVERSATION_BYTES: usize = 200;

/// The decision that standing rules make.
struct Ruling {
    who: Who,
    decision: Decision,
    comment: String,
}

impl Engine {
    pub(super) fn begin_request(
        &self,
        who: &Who,
        mut run: RunRecord,
        workflow: &Workflow,
        ask: &Ask,
        request: &PermissionRequest,
    ) -> Result<RunId> {
        check_request(ask, request)?;
        run.correlation_id = Some(request.conversation.clone());
        run.request = Some(Box::new(request.clone()));
        let ruling = self.ruling(ask, request)?;
        let lease = ask.lease.filter(|_| ruling.is_none());
        let (params, copier) = self.prepare(&mut run, workflow, None)?;
        self.hold_lease(&copier, &run.id, lease)?;
        let mut facts = GateFacts {
            id: GateId(new_id()?),
            ..GateFacts::default()
        };
        for gate in workflow.steps.iter().filter_map(Step::gate) {
            for path in &gate.artifacts {
                facts.artifacts.push(copier.pin(&run.dir, path)?);
            }
        }
        let id = run.id.clone();
        self.store.write(|tx| {
            let run = self.insert_run(tx, run, workflow, &params, Input::Start { who })?;
            tx.insert_request(&run, &request.conversation)?;
            if let Some(lease) = lease {
                tx.insert_lease(&run, lease)?;
            }
            self.open_and_rule(tx, run, facts, ruling)
        })?;
        Ok(id)
    }

    fn ruling(&self, ask: &Ask, request: &PermissionRequest) -> Result<Option<Ruling>> {
        let rules = self.store.read(|tx| tx.rules())?;
        let question = Question {
            request,
            call: &request.tool_call(ask.with.clone().unwrap_or_default().into()),
            needs_person: ask.policy().is_some() || ask.answer.is_some(),
        };
        let answering = answering_rules(&rules, &question);
        let reasons: Vec<_> = answering.iter().copied().map(Rule::reason).collect();
        Ok(answering.first().map(|rule| Ruling {
            who: Who::new(&rule.by, Actor::Rule),
            decision: match rule.terms.answer {
                RuleAnswer::Allow => Decision::Approve,
                RuleAnswer::Deny => Decision::Reject,
            },
            comment: reasons.join("; "),
        }))
    }

    /// Does what a driver would. That is safe under the write lock, since an ask has no templates.
    fn open_and_rule(
        &self,
        tx: &Tx,
        run: RunRecord,
        facts: GateFacts,
        ruling: Option<Ruling>,
    ) -> Result<()> {
        let gate = facts.id.clone();
        let files = &self.files_as_copied(&run, None, &facts.artifacts);
        let drafted = self.apply(tx, run, Input::Proceed { files: None })?;
        let Next::PrepareGate(draft) = drafted.next else {
            return Err(invalid(drafted.state.run.error.unwrap_or_default()));
        };
        let facts = Ok(facts);
        let opened = self.apply(tx, drafted.state.run, Input::GatePrepared { draft, facts })?;
        let Some(ruling) = ruling else { return Ok(()) };
        let vote = Input::Vote {
            who: &ruling.who,
            decision: ruling.decision,
            vote: Vote {
                gate,
                comment: Some(ruling.comment),
                ..Vote::default()
            },
            answer: Ok(Value::Null),
            files,
        };
        let decided = self.apply(tx, opened.state.run, vote)?;
        // Nobody needs to hear that the gate opened.
        tx.remove_notifications_of(&decided.state.run.id)
    }

    /// Only whoever asked may say what the conversation was, and only until it is decided.
    pub fn add_to_transcript(&self, who: &Who, id: &RunId, passages: &[Passage]) -> Result<()> {
        self.store.write_without_sync(|tx| {
            let run = tx.run(id)?;
            if run.request.is_none() || run.status.finished() || !run.is_ask_of(&who.name) {
                let message = "this is not a waiting permission request of yours";
                return Err(Refusal::new(
                    Code::NotAllowed,
                    message,
                    "Nothing was added.",
                ));
            }
            let (blocks, mut bytes) = tx.transcript_size(&run)?;
            for (block, passage) in (blocks..).zip(passages) {
                bytes += passage.text.len();
                if bytes > TRANSCRIPT_BYTES {
                    return Err(limits::too_large("this request's transcript", "1 MiB"));
                }
                if !passage.text.is_empty() {
                    tx.append_transcript(&run, block, passage.kind, &passage.text)?;
                }
            }
            Ok(())
        })
    }
}

/// The request is kept in the run's record, which every list reads, so it must be small.
fn check_request(ask: &Ask, request: &PermissionRequest) -> Result<()> {
    if limits::json_bytes(request) > limits::COMMENT_BYTES {
        return Err(limits::too_large(
            "the request, apart from its arguments,",
            "64 KiB",
        ));
    }
    if request.conversation.len() > CONVERSATION_BYTES {
        return Err(limits::too_large("the conversation's id", "200 bytes"));
    }
    if ask.key.is_some() {
        return Err(invalid("a permission request takes no key".into()));
    }
    Ok(())
}
