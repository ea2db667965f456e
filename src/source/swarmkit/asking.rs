//! Questions and requests for permission, which an agent puts while its job keeps running.

use serde_json::{Value, json};

use super::api::{Event, Item, Job};
use super::queue::{Queue, ask_id};
use super::roster::Roster;
use super::{SwarmKit, runs};
use crate::model::{Code, Gate, GateKind, Offers, Refusal, Result, RunId, Verb, text};

const EVENTS: &str = "executor.input_requested,executor.input_response,executor.approval_requested,executor.approval_response";

/// An item that something still waits on.
pub struct Asking<'a> {
    pub item: &'a Item,
    /// Oldest first. Empty for a kind of item that cannot be traced to a job.
    pub jobs: Vec<Job>,
}

/// Whether its job's events tell if anything waits on it.
pub fn traceable(item: &Item) -> bool {
    matches!(item.kind.as_str(), "input" | "permission")
}

fn subject(event: &Event) -> (&str, &str, &str) {
    (
        event.agent_id.as_deref().unwrap_or_default(),
        event.says("question"),
        event.says("capability"),
    )
}

impl SwarmKit {
    /// The job's requests that have had no response.
    pub async fn open_requests(&self, job: &RunId) -> Result<Vec<Event>> {
        let mut open: Vec<Event> = Vec::new();
        let note = |event: Event| {
            open.retain(|request| subject(request) != subject(&event));
            if event.event_type.ends_with("_requested") {
                open.push(event);
            }
        };
        self.api
            .events(
                &[("run_id", &job.0), ("types", EVENTS)],
                &mut String::new(),
                note,
            )
            .await?;
        Ok(open)
    }

    /// Items name no job and stay pending once theirs has gone, so each is matched to a running job's request.
    pub async fn askings<'a>(
        &self,
        queue: &'a Queue,
        mut running: Vec<Job>,
    ) -> Result<Vec<Asking<'a>>> {
        let pending = queue.asks.iter().filter(|item| item.status == "pending");
        let mut askings: Vec<_> = pending
            .map(|item| Asking {
                item,
                jobs: Vec::new(),
            })
            .collect();
        if askings.iter().any(|asking| traceable(asking.item)) {
            askings.sort_by_key(|asking| asking.item.timestamp);
            running.sort_by_key(|job| job.created_at);
            for job in running {
                for request in self.open_requests(&job.job_id).await? {
                    let made_for = |item: &Item| {
                        item.timestamp >= request.timestamp
                            && (&*item.agent_id, &*item.question, &*item.capability)
                                == subject(&request)
                    };
                    // The first item since the request is its own; if that is decided, the job is about to go on.
                    let own = queue.asks.iter().filter(|item| made_for(item));
                    let own =
                        own.min_by_key(|item| (!item.id.contains(&job.job_id.0), item.timestamp));
                    if let Some(asking) = askings.iter_mut().find(|asking| Some(asking.item) == own)
                    {
                        asking.jobs.push(job.clone());
                    }
                }
            }
        }
        askings.retain(|asking| !asking.jobs.is_empty() || !traceable(asking.item));
        Ok(askings)
    }

    /// Why the caller cannot decide it, if so.
    pub fn may_answer(&self, item: &Item, roster: &Roster) -> Result<()> {
        if let Some(why) = roster.read_only() {
            return Err(Refusal::new(
                Code::NotAllowed,
                why,
                "Use a key that may run jobs.",
            ));
        }
        match item.kind.as_str() {
            "input" => Ok(()),
            "permission" | "other" => self.only_people(),
            kind => Err(Refusal::not_offered(format!(
                "holdpoint does not know how to decide a `{kind}` item"
            ))),
        }
    }

    pub fn asking_gate(&self, Asking { item, jobs }: &Asking, roster: &Roster) -> Gate {
        let (id, job, question) = (ask_id(item), jobs.first(), item.kind == "input");
        let mut notes = vec![
            "Anyone whose key may write can decide this, and SwarmKit does not record who."
                .to_owned(),
        ];
        if question {
            notes.push(
                "It takes no comment: SwarmKit would hand that to the agent as the answer.".into(),
            );
        }
        if jobs.len() > 1 {
            let ids: Vec<_> = jobs.iter().map(|job| &job.job_id.0).collect();
            notes.push(format!(
                "Runs {} asked this, and all get the one answer.",
                text::list(&ids, "and")
            ));
        }
        let offers = if job.is_some() {
            runs::offers(runs::Phase::Asking, roster)
        } else {
            Offers::default()
        };
        let why = self
            .may_answer(item, roster)
            .err()
            .map(|refusal| refusal.message);
        Gate {
            run_id: job.map_or_else(|| RunId(id.0.clone()), |job| job.job_id.clone()),
            source: self.name.clone(),
            workflow: job.map_or(&item.topology_id, |job| &job.topology).clone(),
            step: item.agent_id.clone(),
            kind: if question {
                GateKind::Input
            } else {
                GateKind::Approval
            },
            title: if question {
                &item.question
            } else {
                &item.reason
            }
            .clone(),
            inputs: job.map(runs::inputs).unwrap_or_default(),
            answer_schema: question.then(|| answer_schema(item)),
            opened_at: item.timestamp,
            correlation_id: job.and_then(|job| job.correlation_id.clone()),
            notes,
            revision: id.0.split('-').next().unwrap_or_default().into(),
            actions: offers
                .unless(Verb::Answer, why.clone())
                .unless(Verb::Reject, why),
            gate_id: id,
            ..Gate::default()
        }
    }
}

fn options(item: &Item) -> Vec<String> {
    item.options
        .iter()
        .map(|option| text::plain(option).into_owned())
        .collect()
}

fn answer_schema(item: &Item) -> Value {
    match options(item) {
        options if options.is_empty() => json!({"type": "string", "minLength": 1}),
        options if item.free_text_allowed => {
            let description = format!("{}, or your own words", options.join(", "));
            json!({"type": "string", "minLength": 1, "description": description, "examples": options})
        }
        options => json!({"type": "string", "enum": options}),
    }
}

/// What to send so that the agent gets `answer`. SwarmKit reads digits as the place of an option.
pub fn spelled(item: &Item, answer: &str) -> Result<String> {
    let options = options(item);
    let past_the_options = answer.is_ascii()
        && answer
            .parse()
            .ok()
            .is_none_or(|place: usize| place >= options.len());
    if !answer.chars().all(char::is_numeric) || past_the_options {
        return Ok(answer.into());
    }
    options
        .iter()
        .position(|option| option == answer)
        .map(|place| place.to_string())
        .ok_or_else(|| {
            let message = format!(
                "SwarmKit would read `{answer}` as the number of an option, counted from 0"
            );
            Refusal::new(
                Code::InvalidAnswer,
                message,
                "Give the option's own text, or add a word to the number.",
            )
        })
}
