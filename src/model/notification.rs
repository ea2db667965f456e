//! A message that tells people of a gate or a run, and what it says.

use serde::{Deserialize, Serialize};

use super::policy::needs_only_roles;
use super::{
    Actor, Agent, Event, GateId, GateKind, GateRecord, GateStatus, LoggedEvent, Resolution, RunId,
    RunRecord, RunStatus, Time, text, time,
};

/// How much of a comment or an error goes into a message.
const DETAIL_BYTES: usize = 500;

super::words! {
    #[derive(Default)]
    Occasion {
        GateOpened = "gate_opened",
        NearlyDue = "nearly_due",
        Reminder = "reminder",
        Decided = "decided",
        Attention = "attention",
        Failed = "failed",
        #[default]
        Test = "test",
    }
}

/// It is stored as JSON, and is the body of a `json` target's request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notification {
    /// The same on every try, so that a receiver can drop a repeat.
    pub id: String,
    pub event: Occasion,
    /// The whole message, as plain text.
    pub text: String,
    pub run_id: Option<RunId>,
    pub gate_id: Option<GateId>,
    pub title: String,
    pub workflow: String,
    pub at: Time,
    pub due: Option<Time>,
    /// The gate's, so `pending` after a vote that was not the last.
    pub status: Option<GateStatus>,
    /// What the gate's policy still needs.
    pub outstanding: Vec<String>,
    /// The roles that could move the gate on. Once it has closed, all of its roles.
    pub roles: Vec<String>,
    /// What opens it in the console.
    pub command: String,
}

impl Notification {
    /// What people should hear of an event, if anything. `gate` is the one that the event is about, as
    /// it stands afterwards.
    pub fn of_event(
        logged: &LoggedEvent,
        run: &RunRecord,
        gate: Option<&GateRecord>,
    ) -> Option<Self> {
        let id = format!("{}-{}", run.id, logged.index);
        let of_run = |occasion, lead, detail: &str| {
            Self::of_run(&id, occasion, run, lead, detail, logged.at)
        };
        let gate = gate.filter(|gate| gate.kind != GateKind::Timer);
        let of_gate =
            |occasion, lead: &str| Some(Self::of_gate(&id, occasion, run, gate?, lead, logged.at));
        match &logged.event {
            // If the agent fails, that is an `attention`.
            Event::GateOpened { .. } if run.agent.as_ref().is_some_and(Agent::is_working) => None,
            Event::GateOpened { .. } => of_gate(Occasion::GateOpened, "Waiting"),
            // When a new value voids them, the vote for that value tells who is missing.
            Event::VotesVoided { .. } if logged.index + 1 == run.trace_count => {
                of_gate(Occasion::GateOpened, "Waiting again")
            }
            Event::Decision(_) if gate?.resolutions.last()?.actor == Actor::Rule => None,
            Event::Decision(_) => {
                let uncommented = Resolution {
                    comment: None,
                    ..gate?.resolutions.last()?.clone()
                };
                of_gate(
                    Occasion::Decided,
                    &text::capitalise(&uncommented.describe()),
                )
            }
            Event::Attention { detail, .. } => {
                Some(of_run(Occasion::Attention, "Needs attention", detail))
            }
            Event::RunEnded {
                status: RunStatus::Failed,
                error,
            } => Some(of_run(
                Occasion::Failed,
                "Failed",
                error.as_deref().unwrap_or_default(),
            )),
            _ => None,
        }
    }

    pub fn of_gate(
        id: &str,
        occasion: Occasion,
        run: &RunRecord,
        gate: &GateRecord,
        lead: &str,
        now: Time,
    ) -> Self {
        let is_pending = gate.status == GateStatus::Pending;
        let outstanding = gate
            .standing()
            .filter(|_| is_pending)
            .map(|standing| standing.outstanding);
        let outstanding = outstanding.unwrap_or_default();
        let due = gate.due.as_ref().filter(|_| is_pending).map(|due| due.at);
        let mut lines = vec![
            format!("{}: {}", line(lead), line(&gate.title)),
            origin(run),
        ];
        let last_vote = gate
            .resolutions
            .last()
            .filter(|_| occasion == Occasion::Decided);
        if let Some(comment) = last_vote.and_then(|vote| vote.comment.as_ref()) {
            lines.push(format!("Comment: {}", line(comment)));
        }
        if gate.status == GateStatus::Approved && gate.resolutions.len() > 1 {
            lines.push("It now has every approval that it needs.".into());
        }
        if !outstanding.is_empty() {
            let still = if gate.resolutions.is_empty() {
                ""
            } else {
                "still "
            };
            lines.push(line(&format!(
                "It {still}needs {}.",
                text::list(&outstanding, "and")
            )));
        }
        if let Some(due) = due {
            let clock = jiff::Timestamp::from(due).strftime("%-d %b %H:%M UTC");
            lines.push(format!("It is due {clock}, {}.", due.relative(now)));
        }
        Self {
            gate_id: Some(gate.id.clone()),
            title: gate.title.clone(),
            due,
            status: Some(gate.status),
            outstanding,
            roles: roles_to_tell(gate),
            ..Self::new(id, occasion, run, lines, &gate.id.0, now)
        }
    }

    /// The lead of a reminder.
    pub fn waiting_since(gate: &GateRecord, now: Time) -> String {
        format!(
            "Still waiting after {}",
            time::format_short(now.since(gate.opened_at))
        )
    }

    fn of_run(
        id: &str,
        occasion: Occasion,
        run: &RunRecord,
        lead: &str,
        detail: &str,
        now: Time,
    ) -> Self {
        let title = run.outline().headline();
        let lines = vec![
            format!("{lead}: {}", line(&title)),
            origin(run),
            line(detail),
        ];
        Self {
            title,
            gate_id: run.gate.clone(),
            ..Self::new(id, occasion, run, lines, &run.id.0, now)
        }
    }

    fn new(
        id: &str,
        event: Occasion,
        run: &RunRecord,
        lines: Vec<String>,
        to_open: &str,
        at: Time,
    ) -> Self {
        let command = format!("holdpoint open {to_open}");
        Self {
            id: id.into(),
            event,
            text: format!("{}\n{command}", lines.join("\n")),
            run_id: Some(run.id.clone()),
            workflow: run.workflow.clone(),
            at,
            command,
            ..Self::default()
        }
    }
}

fn origin(run: &RunRecord) -> String {
    let starter = run.outline().describe_starter().unwrap_or_default();
    line(&format!("{}, started by {starter}.", run.workflow))
}

/// Kept to one line, so that a user's text cannot pass for the command on the last.
fn line(words: &str) -> String {
    let head = text::head(words, DETAIL_BYTES);
    text::one_line(head) + if head.len() < words.len() { "…" } else { "" }
}

/// A role that has signed can still act while the gate is short of people.
fn roles_to_tell(gate: &GateRecord) -> Vec<String> {
    let Some(standing) = gate.standing() else {
        return Vec::new();
    };
    let needs_only_roles = needs_only_roles(&standing.outstanding, &standing.signoffs);
    let signoffs = standing.signoffs.iter().filter(|signoff| {
        let would_help = signoff.signed_by.is_empty() || !needs_only_roles;
        gate.status != GateStatus::Pending || (would_help && !signoff.waiting_for.is_empty())
    });
    signoffs.map(|signoff| signoff.role.clone()).collect()
}
