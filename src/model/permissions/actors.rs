//! What people, assistants and agents may each do, and whose work a run is.

use std::path::Path;

use crate::model::policy::Rules;
use crate::model::{
    Actor, Code, GateKind, GateRecord, Offers, Refusal, Result, RunRecord, Verb, Who, checked_name,
    limits, same_person, text,
};

const PEOPLE_ONLY: &str = "only a person may do that";

/// Refuses someone who has no say on this gate.
pub fn check_voter(who: &Who, gate: &GateRecord) -> Result<()> {
    let Some(why) = why_no_vote(who, gate.kind, gate.rules.as_ref()) else {
        return Ok(());
    };
    let hint = format!("`holdpoint gate {}` shows who can decide it.", gate.id);
    Err(Refusal::new(Code::NotAllowed, why, hint))
}

fn why_no_vote(who: &Who, kind: GateKind, rules: Option<&Rules>) -> Option<String> {
    if let Some(rules) = rules {
        return match who.actor {
            Actor::Person => rules.why_no_vote(&who.name),
            // Where there is a policy, a rule only ever denies.
            Actor::Rule => None,
            _ => Some("this gate has a policy, and only people vote".into()),
        };
    }
    let may_decide = match who.actor {
        Actor::Person | Actor::Rule => true,
        Actor::Assistant => matches!(kind, GateKind::Input | GateKind::Agent),
        Actor::Agent => kind == GateKind::Agent,
        // The clock acts on due times, and never votes.
        Actor::Clock => false,
    };
    if may_decide {
        return None;
    }
    Some(format!(
        "an {} may not decide this {} gate; it waits for a person",
        who.actor, kind
    ))
}

/// Refuses a second approval by the same person.
pub fn check_first_approval(who: &Who, gate: &GateRecord) -> Result<()> {
    if !gate.approvers().any(|name| same_person(name, &who.name)) {
        return Ok(());
    }
    let message = format!("{} has already approved this gate", who.name);
    let hint = "It now waits for someone else.";
    Err(Refusal::new(Code::AlreadyVoted, message, hint))
}

/// All that settles who can approve a pending gate. Many gates have the same.
#[derive(PartialEq, Eq, Hash)]
pub struct Voters {
    kind: GateKind,
    rules: Option<Rules>,
    have_approved: Vec<String>,
    is_held: bool,
}

impl Voters {
    pub fn of(gate: &GateRecord, run: &RunRecord) -> Self {
        Self {
            kind: gate.kind,
            rules: gate.rules.clone(),
            have_approved: gate.approvers().map(String::from).collect(),
            is_held: run.is_held(),
        }
    }

    pub fn include(&self, who: &Who) -> bool {
        !self.is_held
            && why_no_vote(who, self.kind, self.rules.as_ref()).is_none()
            && !self
                .have_approved
                .iter()
                .any(|name| same_person(name, &who.name))
    }
}

/// Whether an agent profile may answer this gate.
pub fn is_open_to_agents(gate: &GateRecord) -> bool {
    gate.kind == GateKind::Agent && gate.rules.is_none()
}

/// Whether the gate is put to an agent as it opens. An assistant answers the gates of its own runs
/// itself.
pub fn takes_agent(run: &RunRecord, gate: &GateRecord) -> bool {
    is_open_to_agents(gate) && !run.no_agents && run.assistant.is_none()
}

/// Refuses an assistant or an agent any action but a vote, or cancelling a run of its own.
/// `run` is the one that is to be cancelled, and matters for no other verb.
pub fn check_actor(who: &Who, verb: Verb, run: Option<&RunRecord>) -> Result<()> {
    match (verb, run) {
        (Verb::Answer | Verb::Reject, _) => Ok(()),
        (Verb::Cancel, Some(run)) if who.actor == Actor::Assistant => check_own_run(who, run),
        _ => check_person(who),
    }
}

/// A run is an assistant's own if one of the same name started it for the same person.
fn check_own_run(who: &Who, run: &RunRecord) -> Result<()> {
    let is_same_assistant = run.assistant.is_some() && run.assistant == who.assistant;
    if is_same_assistant && same_person(&run.started_by, &who.name) {
        return Ok(());
    }
    let message = "an assistant may cancel only a run that it started";
    let hint = "Ask the person you work for.";
    Err(Refusal::new(Code::NotAllowed, message, hint))
}

pub fn check_person(who: &Who) -> Result<()> {
    if who.actor == Actor::Person {
        return Ok(());
    }
    let hint = "Ask the person you work for.";
    Err(Refusal::new(Code::NotAllowed, PEOPLE_ONLY, hint))
}

/// Whoever starts a run is its author, and so is anyone that they say it is for. Being an author only
/// ever takes a vote away, so nobody's word for it needs checking.
pub fn authors_of_new_run(who: &Who, others: &[String]) -> Result<Vec<String>> {
    const MOST_AUTHORS: usize = 100;
    if others.len() > MOST_AUTHORS {
        return Err(limits::too_large("the list of authors", "100"));
    }
    let mut authors = vec![who.name.clone()];
    for name in others {
        let name = checked_name(name, "Check --for. An empty name may be an unset variable.")?;
        if !authors.iter().any(|author| same_person(author, name)) {
            authors.push(name.into());
        }
    }
    Ok(authors)
}

/// The work stays its authors'. Whoever asks for a re-run joins them only by changing the params,
/// so that a reviewer who merely asks for another attempt may still review it.
pub fn authors_of_rerun(parent: &RunRecord, who: &Who, changed_params: bool) -> Vec<String> {
    let mut authors = parent.authors.clone();
    let is_author = authors.iter().any(|author| same_person(author, &who.name));
    if changed_params && !is_author {
        authors.push(who.name.clone());
    }
    authors
}

/// Refuses an assistant's vote on a gate that does not offer it one, and sends it to its person.
pub fn check_assistant_may_answer(offers: &Offers) -> Result<()> {
    let hint = "Ask the person you work for.";
    match offers.why_not(Verb::Answer) {
        Some(why) => Err(Refusal::new(Code::NotAllowed, why, hint)),
        None => Ok(()),
    }
}

/// An assistant may start only workflow files that are inside the project.
///
/// `named` is the path as the assistant gave it. `resolved` is where that leads once links are
/// followed, if anywhere.
pub fn check_assistant_may_start(
    project: &Path,
    named: &Path,
    resolved: Option<&Path>,
) -> Result<()> {
    if resolved.is_some_and(|path| path.starts_with(project)) {
        return Ok(());
    }
    let named = named.to_string_lossy();
    let message = format!("{} is outside the project", text::truncate(&named, 200));
    let hint = format!("Name a workflow file in {}.", project.display());
    Err(Refusal::new(Code::NotAllowed, message, hint))
}
