//! Compares pinned files with their copies, and raises or clears the attention that follows.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Engine, approvals, view};
use crate::model::{
    Agent, AgentStatus, Attention, ChangedPin, Code, Reason, Refusal, Result, RunStatus, Time,
    digest, text,
};
use crate::store::{Event, GateRecord, Pin, RunRecord, Tx, hash_file};

const DIFF_INPUT_BYTES: u64 = 1 << 20;
const DIFF_BYTES: usize = 32 << 10;
/// A file changed more recently than this could change again within one tick of its timestamp.
const SETTLED_SECONDS: i64 = 2;

/// Digests by inode, size and change time, so that the clock need not reread held runs' files each second.
#[derive(Default)]
pub struct Digests(Mutex<HashMap<PathBuf, ([i64; 4], String)>>);

/// Each pinned path's digest now, or `None` if it cannot be read. Taken outside the write lock: files can be large.
pub struct Survey(HashMap<String, Option<String>>);

/// The workflow's pins, the approved artifacts that are still pins, and the pending gate's artifacts, once each.
pub fn all_pins<'a>(
    run: &'a RunRecord,
    gate: Option<&'a GateRecord>,
) -> impl Iterator<Item = &'a Pin> {
    // A gate that is being visited shows files that an effect may since have used up.
    let shown = gate
        .filter(|_| run.returns_to.is_none())
        .into_iter()
        .flat_map(|gate| &gate.artifacts);
    let mut seen = HashSet::new();
    run.pins
        .iter()
        .chain(approvals::pinned(run))
        .chain(shown)
        .filter(move |pin| seen.insert((&pin.path, &pin.digest)))
}

impl Engine {
    /// Reads every pinned file in full.
    pub(super) fn survey(&self, run: &RunRecord, gate: Option<&GateRecord>) -> Survey {
        Survey::new(run, gate, |path| hash_file(path).ok())
    }

    /// Trusts file times. Good enough to keep a run held, never to let one through.
    pub(super) fn glance(&self, run: &RunRecord, gate: Option<&GateRecord>) -> Survey {
        Survey::new(run, gate, |path| {
            let about = path.metadata().ok()?;
            let stamp = [
                about.ino().cast_signed(),
                about.len().cast_signed(),
                about.ctime(),
                about.ctime_nsec(),
            ];
            let mut known = self
                .digests
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            if let Some((_, digest)) = known.get(path).filter(|(seen, _)| *seen == stamp) {
                return Some(digest.clone());
            }
            let digest = hash_file(path).ok()?;
            if about.ctime() + SETTLED_SECONDS < Time::now().0 / 1_000 {
                known.insert(path.into(), (stamp, digest.clone()));
            }
            Some(digest)
        })
    }

    /// How the file differs from its pin.
    pub(super) fn changed_pin(&self, run: &RunRecord, pin: &Pin, missing: bool) -> ChangedPin {
        ChangedPin {
            path: view::shown_path(run, &pin.path).into(),
            missing,
            diff: self.diff(run, pin),
        }
    }

    fn diff(&self, run: &RunRecord, pin: &Pin) -> Option<String> {
        if pin.size > DIFF_INPUT_BYTES {
            return None;
        }
        let read = |path: PathBuf| {
            path.metadata()
                .ok()
                .filter(|about| about.is_file() && about.len() <= DIFF_INPUT_BYTES)?;
            std::fs::read_to_string(path).ok()
        };
        let (old, new) = (
            read(self.store.checked_copy(pin).ok()?)?,
            read(run.dir.join(&pin.path))?,
        );
        let diff = format!("--- pinned\n+++ now\n{}", text::diff(&old, &new));
        Some(if diff.len() > DIFF_BYTES {
            format!("{}\n… the diff goes on\n", text::head(&diff, DIFF_BYTES))
        } else {
            diff
        })
    }
}

impl Survey {
    pub fn new(
        run: &RunRecord,
        gate: Option<&GateRecord>,
        read: impl Fn(&Path) -> Option<String>,
    ) -> Self {
        Self(
            all_pins(run, gate)
                .map(|pin| (pin.path.clone(), read(&run.dir.join(&pin.path))))
                .collect(),
        )
    }

    pub fn of(pins: &[Pin]) -> Self {
        Self(
            pins.iter()
                .map(|pin| (pin.path.clone(), Some(pin.digest.clone())))
                .collect(),
        )
    }

    /// Names the changed files' present content. `None` if nothing has changed.
    pub fn revision(&self, run: &RunRecord, gate: Option<&GateRecord>) -> Option<String> {
        let changed: Vec<_> = self.changed(run, gate).collect();
        let named = changed
            .iter()
            .map(|(pin, now)| format!("{}\0{}\0", pin.path, now.unwrap_or_default()));
        (!changed.is_empty()).then(|| digest(named.collect::<String>())[..16].into())
    }

    /// The attention that the changed files call for. `overdue` makes it a skip.
    pub fn attention(
        &self,
        engine: &Engine,
        run: &RunRecord,
        gate: Option<&GateRecord>,
        overdue: bool,
    ) -> Option<Attention> {
        let revision = self.revision(run, gate)?;
        let changed = self
            .changed(run, gate)
            .map(|(pin, now)| engine.changed_pin(run, pin, now.is_none()));
        let pins: Vec<_> = changed.collect();
        let facts: Vec<_> = pins
            .iter()
            .map(|pin| {
                format!(
                    "{} {}",
                    pin.path,
                    if pin.missing {
                        "is missing"
                    } else {
                        "has changed"
                    }
                )
            })
            .collect();
        let (reason, outcome) = match (overdue, gate) {
            (true, _) => (Reason::Skipped, "so the clock skipped this run"),
            (false, Some(_)) => (Reason::Blocked, "so the gate cannot be decided"),
            (false, None) => (Reason::Blocked, "so the run cannot go on"),
        };
        let files: Vec<_> = self.changed(run, gate).map(|(pin, _)| pin).collect();
        let approved = files
            .iter()
            .all(|pin| approvals::pinned(run).any(|other| other == *pin));
        let since = if approved { "approved" } else { "pinned" };
        let detail = format!(
            "{} since it was {since}, {outcome}",
            text::list(&facts, "and")
        );
        let asks_again = approvals::to_ask_again(run, &files)
            .iter()
            .map(|approval| approval.step.clone())
            .collect();
        Some(Attention {
            pins,
            revision,
            asks_again,
            ..Attention::new(reason, detail)
        })
    }

    fn changed<'a>(
        &'a self,
        run: &'a RunRecord,
        gate: Option<&'a GateRecord>,
    ) -> impl Iterator<Item = (&'a Pin, Option<&'a str>)> {
        let now =
            all_pins(run, gate).map(|pin| (pin, self.0.get(&pin.path).and_then(Option::as_deref)));
        now.filter(|(pin, now)| *now != Some(&pin.digest))
    }
}

pub fn held_by_pins(run: &RunRecord) -> bool {
    run.attention
        .as_ref()
        .is_some_and(|attention| matches!(attention.reason, Reason::Blocked | Reason::Skipped))
}

/// Stops the run for an operator. Saying the same thing again records nothing.
pub fn flag(tx: &Tx, run: &mut RunRecord, attention: Attention) -> Result<()> {
    if run
        .attention
        .as_ref()
        .is_some_and(|old| (old.reason, &old.revision) == (attention.reason, &attention.revision))
    {
        return Ok(());
    }
    let event = Event::new("attention", &attention.detail).with("reason", attention.reason.word());
    (run.status, run.attention) = (RunStatus::Waiting, Some(attention));
    tx.record(run, event)
}

/// Lets a run that its pins held go on: to its gate if it has one, else to a driver.
pub fn release(tx: &Tx, run: &mut RunRecord, event: Event) -> Result<()> {
    if held_by_pins(run) {
        // The hold may have taken the place of an agent's failure, which still stands.
        let asked = run
            .agent
            .as_ref()
            .filter(|_| run.gate.is_some() && run.agent_gate == run.gate);
        run.attention = asked
            .filter(|agent| agent.status == AgentStatus::Failed)
            .map(agent_failed);
        if run.gate.is_none() {
            run.status = RunStatus::Running;
        }
    }
    tx.record(run, event)
}

pub fn agent_failed(agent: &Agent) -> Attention {
    let why = agent.error.as_deref().unwrap_or_default();
    Attention::new(
        Reason::AgentFailed,
        format!("agent {} failed: {why}", agent.profile),
    )
}

pub fn restored() -> Event {
    Event::new(
        "attention_cleared",
        "the pinned files are as they were again",
    )
}

pub fn blocked(run: &RunRecord) -> Refusal {
    let detail = run
        .attention
        .as_ref()
        .map_or("a pinned file has changed", |attention| &attention.detail);
    let hint = format!(
        "Nothing was consumed. Restore the file, accept it with `holdpoint repin {}`, cancel or re-run.",
        run.id
    );
    Refusal::new(Code::Blocked, detail, hint)
}
