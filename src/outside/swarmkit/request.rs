//! Turns an agent's question, or its request for a permission, into a gate.

use serde_json::{Value, json};

use super::api::{Api, Item, Job};
use super::approvers::Approvers;
use super::events::{may_be_item_of, open_requests};
use super::queue::{Queue, request_hash, request_id};
use super::run::{Phase, input_object};
use crate::model::{Code, Gate, GateId, GateKind, Refusal, Result, RunId, text};
use crate::outside::contract::offer_votes;

pub struct Request<'a> {
    pub item: &'a Item,
    /// Those that wait for it, oldest first. Empty for a kind of item that has no job.
    pub jobs: Vec<Job>,
}

/// The requests that something still waits for. An item names no job, and stays pending once its
/// job has gone, so each is matched to an open request in the events of an active job.
pub async fn waiting<'a>(
    api: &Api,
    queue: &'a Queue,
    mut jobs: Vec<Job>,
) -> Result<Vec<Request<'a>>> {
    let pending = queue.requests.iter().filter(|item| item.is_pending());
    let mut requests: Vec<_> = pending.map(Request::without_jobs).collect();
    if !requests.iter().any(|request| request.item.has_a_job()) {
        return Ok(requests);
    }
    requests.sort_by_key(|request| request.item.timestamp);
    jobs.sort_by_key(|job| job.created_at);
    for job in jobs {
        for event in open_requests(api, &job.job_id).await? {
            // Its item is one with the job's id in its own, or else the first that was made since.
            // If that has been decided, the job is about to go on.
            let items = queue.requests.iter();
            let item = items
                .filter(|item| may_be_item_of(&event, item))
                .min_by_key(|item| (!item.id.contains(&job.job_id.0), item.timestamp));
            if let Some(request) = requests.iter_mut().find(|it| Some(it.item) == item) {
                request.jobs.push(job.clone());
            }
        }
    }
    requests.retain(|request| !request.jobs.is_empty() || !request.item.has_a_job());
    Ok(requests)
}

impl<'a> Request<'a> {
    pub fn without_jobs(item: &'a Item) -> Self {
        let jobs = Vec::new();
        Self { item, jobs }
    }

    pub fn check_may_answer(&self, approvers: &Approvers) -> Result<()> {
        approvers.check_may_write()?;
        match self.item.kind.as_str() {
            "input" => Ok(()),
            "permission" | "other" => approvers.check_is_person(),
            kind => Err(Refusal::not_offered(format!(
                "holdpoint does not know how to decide a `{kind}` item"
            ))),
        }
    }

    pub fn gate(&self, approvers: &Approvers) -> Gate {
        let item = self.item;
        let no_record =
            "Anyone whose key may write can decide this, and SwarmKit does not record who.";
        let mut gate = Gate {
            gate_id: GateId(request_id(item)),
            // An item with no job stands for its own run.
            run_id: RunId(request_id(item)),
            workflow: item.topology_id.clone(),
            step: item.agent_id.clone(),
            title: item.reason.clone(),
            opened_at: item.timestamp,
            notes: vec![no_record.into()],
            revision: request_hash(item),
            ..Gate::default()
        };
        if item.is_question() {
            gate.kind = GateKind::Input;
            gate.title = item.question.clone();
            gate.answer_schema = Some(answer_schema(item));
            let note = "It takes no comment: SwarmKit would hand that to the agent as the answer.";
            gate.notes.push(note.into());
        }
        if let Some(job) = self.jobs.first() {
            gate.run_id = job.job_id.clone();
            gate.workflow = job.topology.clone();
            gate.inputs = input_object(job.input.as_deref()).into();
            gate.correlation_id = job.correlation_id.clone();
            gate.actions = Phase::AtRequest.actions(approvers);
        }
        if self.jobs.len() > 1 {
            let ids: Vec<_> = self.jobs.iter().map(|job| &job.job_id.0).collect();
            let ids = text::list(&ids, "and");
            let note = format!("Runs {ids} asked this, and all get the one answer.");
            gate.notes.push(note);
        }
        let refusal = self.check_may_answer(approvers).err();
        gate.actions = offer_votes(gate.actions, refusal.map(|refusal| refusal.message));
        gate
    }
}

fn options(item: &Item) -> Vec<String> {
    let options = item.options.iter().map(text::plain);
    options.map(String::from).collect()
}

fn answer_schema(item: &Item) -> Value {
    let options = options(item);
    if options.is_empty() {
        json!({"type": "string", "minLength": 1})
    } else if item.free_text_allowed {
        let description = format!("{}, or your own words", options.join(", "));
        json!({"type": "string", "minLength": 1, "description": description, "examples": options})
    } else {
        json!({"type": "string", "enum": options})
    }
}

/// What to send so that the agent gets `answer`. SwarmKit reads digits as the index of an option.
pub fn encode_answer(item: &Item, answer: &str) -> Result<String> {
    let options = options(item);
    let is_in_range = answer
        .parse()
        .is_ok_and(|index: usize| index < options.len());
    // SwarmKit takes the digits of any script, whose value we do not work out.
    let may_be_index = answer.chars().all(char::is_numeric) && (is_in_range || !answer.is_ascii());
    if !may_be_index {
        return Ok(answer.into());
    }
    if let Some(index) = options.iter().position(|option| option == answer) {
        return Ok(index.to_string());
    }
    let message =
        format!("SwarmKit would read `{answer}` as the number of an option, counted from 0");
    let hint = "Give the option's own text, or add a word to the number.";
    Err(Refusal::new(Code::InvalidAnswer, message, hint))
}
