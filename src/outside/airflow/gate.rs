//! One task that asks a person: what it shows, and the answers that it takes.

use serde_json::{Map, Value, json};

use super::api::WAITING;
use super::run::{LINEAGE, run_id, step_of};
use crate::model::{
    Actor, Code, Decision, Gate, GateId, GateKind, GateStatus, Offers, Refusal, Resolution, Result,
    Time, Verb, schema, text,
};
use crate::outside::contract::{Choice, decided_by_one_of};
use crate::outside::hash::{gate_id, revision};
use crate::outside::json::Lenient;

pub const NO_DUE_TIME: &str = "Airflow keeps a gate's timeout to itself";
const ASKS_AGAIN: &str = "This task has run again. Its question is the current one, but Airflow keeps the options, \
                          fields and assigned users of its first try.";
const CUT_SHORT: &str =
    "Airflow has kept only the start of this question. Do not decide it on that alone.";
/// Airflow keeps no more of a note.
pub const NOTE_BYTES: usize = 1_000;
const REJECTING: &str = "Rejecting skips the next tasks or fails this one, as the DAG says. \
                         A later task whose trigger rule allows it still runs.";
const REJECTING_MAPPED: &str = "Rejecting one of several mapped gates skips nothing: the next task still runs. \
                                Cancel the run to stop it.";

/// What Airflow calls a HITL detail.
pub struct Question(pub Value);

impl Question {
    pub fn task(&self) -> &Value {
        &self.0["task_instance"]
    }

    /// A task instance gets a new id at the moment of each clear or retry.
    pub fn id(&self) -> GateId {
        gate_id(self.task()["id"].text(), &run_id(self.task()))
    }

    pub fn is_waiting(&self) -> bool {
        self.0["response_received"] != true && WAITING.contains(&self.task()["state"].text())
    }

    /// After a clear, or before a retry, the answer that shows is an earlier try's.
    pub fn is_answered(&self) -> bool {
        self.0["response_received"] == true
            && !matches!(self.task()["state"].text(), "" | "up_for_retry")
    }

    pub fn asks_again(&self) -> bool {
        self.task()["try_number"].count() > Some(1)
    }

    pub fn is_mapped(&self) -> bool {
        self.task()["map_index"].count().is_some()
    }

    /// A subclass of `ApprovalOperator` has a name of its own, so it is known by its options. To these
    /// two operators, "Reject" is an option like any other.
    fn is_approval(&self) -> bool {
        let is_choice = matches!(
            self.task()["operator"].text(),
            "HITLOperator" | "HITLBranchOperator"
        );
        self.0["options"] == json!(["Approve", "Reject"]) && !is_choice
    }

    fn chose_reject(&self) -> bool {
        self.is_answered() && self.0["chosen_options"] == json!(["Reject"])
    }

    pub fn was_rejected(&self) -> bool {
        self.is_approval() && self.chose_reject()
    }

    /// The task's note with a comment added. Anyone can write the note, and it outlives a try, so the
    /// comment names the answer that it belongs to.
    pub fn note_with(&self, comment: &str, answered: Time) -> String {
        let ours = format!("{}{comment}", comment_label(answered));
        let room = NOTE_BYTES.saturating_sub(ours.len() + 1);
        format!("{}\n{ours}", text::tail(self.task()["note"].text(), room))
            .trim_start()
            .into()
    }

    /// What was chosen, where there was a choice, and the comment on that.
    fn remark(&self) -> Option<String> {
        let label = comment_label(self.0["responded_at"].time().unwrap_or_default());
        let comment = self.task()["note"]
            .text()
            .split_once(&label)
            .map(|(_, comment)| comment.to_owned());
        let options = Vec::from_iter(self.0["chosen_options"].items().iter().map(Lenient::text));
        let chosen = self
            .choice_schema()
            .map(|_| format!("chose {}", text::list(&options, "and")));
        chosen
            .into_iter()
            .chain(comment)
            .reduce(|chosen, comment| format!("{chosen}; {comment}"))
    }

    /// When its current try asked.
    pub fn opened_at(&self) -> Time {
        let created = self.0["created_at"].time();
        let answered = self.0["responded_at"].time().filter(|_| self.is_answered());
        let this_try = self.task()["start_date"]
            .time()
            .filter(|_| self.asks_again());
        let this_try = this_try.map(|began| answered.map_or(began, |answered| began.min(answered)));
        created.max(this_try).unwrap_or_default()
    }

    /// Its `subject` and `body` stay those of the first try, whatever the task is now about.
    fn wording(&self) -> &Value {
        if self.asks_again() {
            &self.task()["rendered_fields"]
        } else {
            &self.0
        }
    }

    pub fn lacks_wording(&self) -> bool {
        !self.wording()["subject"].is_string()
    }

    pub fn resolution(&self) -> Option<Resolution> {
        let user = &self.0["responded_by_user"];
        self.is_answered().then(|| Resolution {
            by: user["name"].text().into(),
            // Nobody answered: the task took its default when it timed out.
            actor: if user.is_null() {
                Actor::Clock
            } else {
                Actor::Person
            },
            decision: if self.chose_reject() {
                Decision::Reject
            } else {
                Decision::Approve
            },
            comment: self.remark(),
            at: self.0["responded_at"].time(),
            roles: Vec::new(),
        })
    }

    /// `user` is the caller's id in Airflow, if that is known.
    pub fn why_barred(&self, user: Option<&str>) -> Option<Refusal> {
        let assigned = self.0["assigned_users"].items();
        if self.lacks_wording() {
            let why = "this task has run again, and Airflow does not say what it asks now; cancel the run, or re-run it";
            return Some(Refusal::not_offered(why));
        }
        let is_left_out =
            |user| !assigned.is_empty() && assigned.iter().all(|one| one["id"] != user);
        let message = format!(
            "it is assigned to {}",
            text::list(&self.assigned_names(), "or")
        );
        user.is_some_and(is_left_out)
            .then(|| Refusal::new(Code::NotAllowed, message, "Someone else has to decide it."))
    }

    fn assigned_names(&self) -> Vec<String> {
        let users = self.0["assigned_users"].items().iter();
        users.filter_map(|user| user["name"].string()).collect()
    }

    pub fn gate(&self, user: Option<&str>) -> Gate {
        let (task, wording) = (self.task(), self.wording());
        let run = run_id(task);
        let step = step_of(task);
        let id = self.id();
        let subject = wording["subject"].as_str().unwrap_or(&step);
        let title = text::truncate(&text::one_line(subject), 200).into_owned();
        let mut inputs = Map::new();
        inputs.extend((title != subject).then(|| ("subject".into(), subject.into())));
        inputs.extend(
            wording["body"]
                .string()
                .map(|body| ("body".into(), body.into())),
        );
        let barred = self.why_barred(user).map(|refusal| refusal.message);
        let no_rejection = (!self.is_approval())
            .then(|| "only an approval can be rejected; answer it, or cancel the run".into());
        let actions = Offers::default()
            .offer(Verb::Cancel)
            .offer(Verb::Rerun)
            .withhold(Verb::Extend, NO_DUE_TIME);
        let rejecting = if self.is_mapped() {
            REJECTING_MAPPED
        } else {
            REJECTING
        };
        let notes = [
            self.asks_again().then_some(ASKS_AGAIN),
            (self.asks_again() && wording.to_string().contains("Truncated. You can change"))
                .then_some(CUT_SHORT),
            self.is_approval().then_some(rejecting),
        ];
        let answer_schema = self.schema();
        let mut gate = Gate {
            revision: revision(json!([id, subject, wording["body"], answer_schema])),
            gate_id: id,
            run_id: run,
            workflow: task["dag_id"].text().into(),
            kind: if self.is_approval() {
                GateKind::Approval
            } else {
                GateKind::Input
            },
            status: match self.resolution() {
                None if self.is_waiting() => GateStatus::Pending,
                None => GateStatus::Cancelled,
                Some(clock) if clock.actor == Actor::Clock => GateStatus::TimedOut,
                Some(_) if self.chose_reject() => GateStatus::Rejected,
                Some(_) => GateStatus::Approved,
            },
            resolutions: Vec::from_iter(self.resolution()),
            inputs: Value::Object(inputs).into(),
            opened_at: self.opened_at(),
            notes: notes.into_iter().flatten().map(String::from).collect(),
            actions: actions
                .unless(Verb::Reject, barred.clone().or(no_rejection))
                .unless(Verb::Answer, barred),
            step,
            title,
            answer_schema,
            ..Gate::default()
        };
        if gate.status == GateStatus::Pending {
            decided_by_one_of(&mut gate, "assigned", self.assigned_names());
        } else {
            gate.actions = Offers::default();
        }
        gate
    }

    /// `None` if there is nothing to choose between.
    fn choice_schema(&self) -> Option<Value> {
        let (options, defaults) = (&self.0["options"], &self.0["defaults"]);
        if self.is_approval() || options.items().len() < 2 {
            return None;
        }
        let (mut schema, default) = match self.0["multiple"] == true {
            true => (
                json!({"type": "array", "items": {"enum": options}, "minItems": 1, "uniqueItems": true}),
                defaults,
            ),
            false => (json!({"enum": options}), &defaults[0]),
        };
        if !default.is_null() {
            schema["default"] = default.clone();
        }
        Some(schema)
    }

    fn params(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0["params"].as_object().into_iter().flatten()
    }

    /// The params that are the approver's to fill in. The others are sent back as they are.
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.params()
            .filter(|(name, param)| *name != LINEAGE && param["source"] != "dag")
    }

    /// Before 3.3 a gate also has its DAG's params, and does not say which those are.
    pub fn may_have_dag_params(&self) -> bool {
        // A form that is made only of the DAG's params would otherwise be left with no field.
        self.task()["operator"] != "HITLEntryOperator"
            && self.params().any(|(_, param)| param["source"].is_null())
    }

    pub fn mark_dag_params(&mut self, of_dag: &Value) {
        for (name, param) in self.0["params"].as_object_mut().into_iter().flatten() {
            if param["schema"].is_object() && of_dag[name]["schema"] == param["schema"] {
                param["source"] = "dag".into();
            }
        }
    }

    fn form_schema(&self) -> Option<Value> {
        let mut fields = Map::new();
        for (name, param) in self.fields() {
            let mut field = param["schema"].as_object().cloned().unwrap_or_default();
            field.extend(
                param["description"]
                    .string()
                    .map(|words| ("description".into(), words.into())),
            );
            field.insert("default".into(), default_of(param).clone());
            fields.insert(name.clone(), field.into());
        }
        (!fields.is_empty())
            .then(|| json!({"type": "object", "properties": fields, "additionalProperties": false}))
    }

    fn schema(&self) -> Option<Value> {
        match (self.choice_schema(), self.form_schema()) {
            (Some(choice), Some(params)) => Some(json!({
                "type": "object", "properties": {"choice": choice, "params": params},
                "required": ["choice"], "additionalProperties": false,
            })),
            (choice, params) => choice.or(params),
        }
    }

    /// The body to send. Airflow takes any form, and then fails the task if that does not fit.
    pub fn answer(&self, gate: &Gate, choice: Choice, value: Option<Value>) -> Result<Value> {
        if choice == Choice::Reject {
            return Ok(json!({"chosen_options": ["Reject"], "params_input": {}}));
        }
        if value.is_none() && self.choice_schema().is_some() {
            let message = format!("this gate needs a choice among {}", self.0["options"]);
            return Err(Refusal::new(
                Code::InvalidAnswer,
                message,
                "Give it as JSON with --value. `holdpoint gate GATE` shows its form.",
            ));
        }
        let value = gate.checked_answer(value)?;
        let (chosen, given) = match (self.choice_schema(), self.form_schema()) {
            (Some(_), Some(_)) => (&value["choice"], &value["params"]),
            (Some(_), None) => (&value, &Value::Null),
            (None, _) if self.is_approval() => (&json!("Approve"), &value),
            (None, _) => (&self.0["options"][0], &value),
        };
        // The task needs every key, and would not fill in a default itself.
        let filled = |(name, param): (&String, &Value)| {
            (
                name.clone(),
                given.get(name).unwrap_or(default_of(param)).clone(),
            )
        };
        let params: Map<_, _> = self.params().map(filled).collect();
        if let Some(form) = self.form_schema() {
            let mut shown = params.clone();
            shown.retain(|name, _| form["properties"].get(name).is_some());
            schema::check_with_formats(&form, &shown.into(), Code::InvalidAnswer, "the answer")?;
        }
        Ok(json!({"chosen_options": chosen.one_or_many(), "params_input": params}))
    }
}

fn comment_label(answered: Time) -> String {
    format!("Comment on the answer of {answered}: ")
}

/// Early releases give a param as its value alone.
fn default_of(param: &Value) -> &Value {
    param
        .get("value")
        .filter(|_| param.get("schema").is_some())
        .unwrap_or(param)
}
