//! Sends an ordinary workflow one of its own signals or updates, by a mapping or by hand.
//!
//! Temporal has no conditional write. So the run is described again just before, and the request's id
//! comes from the wait: of two people who answer one wait, only the first is delivered.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::{Description, number};
use super::history::Message;
use super::idle::Declared;
use super::ids::Execution;
use super::reader::Reader;
use super::view::View;
use super::wire::Rpc;
use super::{mapping, payload, writes};
use crate::model::{
    Code, Gate, HandlerKind, Refusal, Result, Run, RunStatus, Vote, digest, limits, text,
};
use crate::outside::contract::{APPLIED, Choice, moved_on};
use crate::outside::http::unconfirmed;
use crate::outside::json::Lenient;
use crate::outside::messages::{has_ended, run_has_left_gate};
use crate::store::new_id;

/// A signal enters the history only once the workflow task that is in flight has ended.
const LOOKS_IN_HISTORY: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(300);

struct Outgoing<'a> {
    execution: &'a Execution,
    kind: HandlerKind,
    name: &'a str,
    args: Vec<Value>,
    /// Of the history, when the run was read.
    length: u64,
    /// The run was idle then, so this answers whatever it waited for.
    is_at_a_wait: bool,
}

pub async fn answer(
    reader: &Reader,
    target: writes::VoteTarget,
    gate: &Gate,
    choice: Choice,
    vote: Vote,
) -> Result<Run> {
    let (Some(mapping), Some(mut variables)) = (reader.mapping(&gate.workflow), target.variables)
    else {
        return Err(run_has_left_gate(&gate.run_id));
    };
    let (message, value) = match (choice, &mapping.reject) {
        (Choice::Answer, _) => (&mapping.approve, gate.checked_answer(vote.value)?),
        (Choice::Reject, Some(reject)) => (reject, vote.value.unwrap_or_default()),
        (Choice::Reject, None) => return Err(Refusal::not_offered(super::view::NO_REJECT)),
    };
    variables["by"] = reader.user.as_str().into();
    variables["comment"] = vote.comment.unwrap_or_default().into();
    variables["value"] = value;
    let ((kind, name), args) = (message.handler(), message.filled(variables)?);
    // A signal with a wrong name is taken and dropped. With no worker to ask, the mapping is believed.
    let info = reader.api.describe(&target.execution).await?.info;
    if let Ok(declared) = reader.asker.declared(&reader.api, &info).await?
        && !declared.takes(kind, name)
    {
        return Err(mapping::invalid(
            &reader.api.http.name,
            &gate.workflow,
            &format!("the workflow has no {kind} `{name}`"),
        ));
    }

    deliver(
        reader,
        Outgoing {
            execution: &target.execution,
            kind,
            name,
            args,
            length: target.run.trace_count,
            is_at_a_wait: true,
        },
        target.run,
    )
    .await
}

/// `seen` is the revision of the idle run that was on the screen.
pub async fn by_hand(
    reader: &Reader,
    execution: &Execution,
    name: &str,
    args: Vec<Value>,
    seen: Option<&str>,
) -> Result<Run> {
    let description = reader.api.describe(execution).await?;
    let View { run, .. } = reader.view(&description);
    if !description.info.is_open() {
        return Err(Refusal::not_offered(has_ended(&run)));
    }
    if seen.is_some_and(|seen| seen != run.trace_count.to_string()) {
        return Err(Refusal::stale_gate(
            "this run has moved since it was shown",
            &run.run_id,
        ));
    }
    let declared = reader
        .asker
        .declared(&reader.api, &description.info)
        .await?;
    let declared = declared
        .map_err(|why| Refusal::not_offered(format!("cannot tell what this run takes: {why}")))?;
    let kind = declared.kind_of(name)?;
    let mapping = reader.mapping(&run.workflow);
    let mapped = mapping
        .iter()
        .flat_map(|mapping| mapping.messages())
        .filter(|message| message.handler() == (kind, name));
    if let Some(least) = mapped
        .map(|message| message.args.len())
        .min()
        .filter(|least| *least > args.len())
    {
        let message = format!(
            "by its mapping, {name} takes {}",
            text::count(least, "argument")
        );
        return Err(Refusal::new(
            Code::InvalidAnswer,
            message,
            "Nothing was sent. Give --value once for each.",
        ));
    }

    deliver(
        reader,
        Outgoing {
            execution,
            kind,
            name,
            args,
            length: run.trace_count,
            is_at_a_wait: description.is_idle(),
        },
        run,
    )
    .await
}

impl Declared {
    fn takes(&self, kind: HandlerKind, name: &str) -> bool {
        self.catch_all.contains(&kind)
            || self
                .handlers
                .iter()
                .any(|handler| handler.kind == kind && handler.name == name)
    }

    /// Of a signal and an update with one name, the update is sent, since it can refuse.
    fn kind_of(&self, name: &str) -> Result<HandlerKind> {
        let mut sendable = Vec::from_iter(
            self.handlers
                .iter()
                .filter(|handler| handler.kind != HandlerKind::Query),
        );
        sendable.reverse();
        let handler = sendable.iter().find(|handler| handler.name == name);
        handler.map(|handler| handler.kind).ok_or_else(|| {
            let names = Vec::from_iter(sendable.iter().map(|handler| &handler.name));
            let message = format!(
                "this workflow declares no signal or update `{name}`; {}",
                text::suggest(name, &names)
            );
            Refusal::new(
                Code::NotFound,
                message,
                "Nothing was sent. `holdpoint show RUN` lists what an idle run takes.",
            )
        })
    }
}

async fn deliver(reader: &Reader, outgoing: Outgoing<'_>, mut run: Run) -> Result<Run> {
    limits::check_value("the arguments", &outgoing.args.clone().into())?;
    let mut note = |words: String| run.notes.push(format!("{APPLIED}, {words}"));
    let mut may_repeat = outgoing.is_at_a_wait;
    loop {
        let sent = outgoing.send(reader).await;
        let (outcome, doubt) = match sent {
            Ok(outcome) => (outcome, None),
            Err(doubt) if doubt.code == Code::Unconfirmed => (Value::Null, Some(doubt)),
            Err(refusal) => return Err(refusal),
        };
        let failure = outcome
            .get("failure")
            .map(|failure| text::truncate(failure["message"].text(), 300));
        // Only the history says whose message was delivered, and whether a failure came before or after that.
        let was_taken = doubt.is_none() && failure.is_none();
        let delivery = match was_taken && !outgoing.is_at_a_wait {
            true => Some(Delivery::InTime),
            false => {
                outgoing
                    .find_in_history(reader, if was_taken { LOOKS_IN_HISTORY } else { 1 })
                    .await?
            }
        };
        match (delivery, failure, doubt) {
            (Some(delivery), failure, doubt) => {
                if delivery == Delivery::Late {
                    note("but the run had moved a moment before. Check its timeline.".into());
                }
                if let Some(failure) = failure {
                    note(format!("but its handler did not finish: {failure}"));
                } else if let Some(result) =
                    payload::arguments(&outcome["success"]).filter(|result| !result.is_null())
                {
                    note(format!(
                        "and the workflow replied: {}",
                        text::truncate(&text::plain(&result), 300)
                    ));
                } else if doubt.is_some() && outgoing.kind == HandlerKind::Update {
                    note("and its handler is still at work.".into());
                }
                return Ok(moved_on(run, RunStatus::Running));
            }
            // Everyone's answer to one wait has the same id, so that may have been someone else's refusal.
            (None, Some(_), _) if std::mem::take(&mut may_repeat) => {}
            (None, Some(failure), _) => {
                return Err(Refusal::new(
                    Code::InvalidAnswer,
                    format!("the workflow refused: {failure}"),
                    "Nothing was recorded. Correct it and try again.",
                ));
            }
            (None, None, doubt) => {
                let doubt = doubt.unwrap_or_else(|| {
                    unconfirmed("Temporal took it, but the run's history does not show it yet")
                });
                let hint = "It may still count, even much later if the run has no worker now. Look at the run before you repeat it.";
                return Err(Refusal {
                    hint: hint.into(),
                    ..doubt
                });
            }
        }
    }
}

#[derive(PartialEq)]
enum Delivery {
    InTime,
    /// Something else had happened to the run since it was read.
    Late,
}

impl Outgoing<'_> {
    /// Returns an update's outcome.
    async fn send(&self, reader: &Reader) -> Result<Value> {
        let Self {
            execution,
            name,
            length,
            ..
        } = *self;
        let is_as_before =
            |now: &Description| now.is_idle() && number(&now.info.history_length) == length;
        if self.is_at_a_wait && !is_as_before(&reader.api.describe(execution).await?) {
            return Err(run_has_left_gate(&execution.id()));
        }
        let id = as_uuid(&if self.is_at_a_wait {
            format!("{} {length}", execution.run_id)
        } else {
            new_id()?
        });
        let (by, input) = (&reader.user, payload::encode_all(&self.args));
        let sent = if self.kind == HandlerKind::Update {
            writes::send(
                reader,
                Rpc::Update,
                writes::update(execution, name, input, &id, by),
            )
            .await
        } else {
            let signal = json!({"workflowExecution": execution, "signalName": name, "input": input, "identity": by, "requestId": id});
            writes::send(reader, Rpc::Signal, signal).await
        };
        match sent {
            Err(refusal) if refusal.code == Code::NotFound => {
                Err(run_has_left_gate(&execution.id()))
            }
            sent => Ok(sent?["outcome"].clone()),
        }
    }

    /// Refuses if the wait has had someone else's answer. A repeated id is dropped without a word.
    async fn find_in_history(&self, reader: &Reader, looks: usize) -> Result<Option<Delivery>> {
        for look in 0..looks {
            tokio::time::sleep(BETWEEN_LOOKS * u32::from(look > 0)).await;
            let page = reader.history(self.execution).page_back("").await;
            let page = page.map_err(|refusal| unconfirmed(&refusal.message))?;
            let since = Vec::from_iter(
                page.events()
                    .iter()
                    .rev()
                    .filter(|event| event.id() > self.length),
            );
            let is_ours = |sent: Message| {
                sent.name == self.name
                    && sent.by == reader.user
                    && sent.args.as_ref() == Some(&self.args)
            };
            if let Some(place) = since
                .iter()
                .position(|event| event.message().is_some_and(is_ours))
            {
                let had_moved = since[..place]
                    .iter()
                    .any(|event| !event.kind().starts_with("WORKFLOW_TASK_"));
                return Ok(Some(if had_moved && self.is_at_a_wait {
                    Delivery::Late
                } else {
                    Delivery::InTime
                }));
            }
            if let Some(other) = since
                .iter()
                .find_map(|event| event.message())
                .filter(|_| self.is_at_a_wait)
            {
                let message = format!(
                    "{} sent {} a moment earlier, so yours was not delivered",
                    other.by, other.name
                );
                return Err(Refusal::stale_gate(message, self.execution.id()));
            }
        }
        Ok(None)
    }
}

/// Some of Temporal's databases take nothing else as a request's id.
fn as_uuid(text: &str) -> String {
    let hex = digest(text);
    [0..8, 8..12, 12..16, 16..20, 20..32]
        .map(|part| &hex[part])
        .join("-")
}
