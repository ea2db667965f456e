//! A source whose runs a test sets up, and which records every action that it is sent.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use tokio::sync::mpsc;

use crate::model::*;
use crate::source::*;

#[derive(Default)]
pub struct World {
    pub runs: Vec<Run>,
    pub decided: Vec<Gate>,
    pub trace: Vec<TraceEntry>,
    pub chunks: Vec<Chunk>,
    pub files: HashMap<String, Vec<u8>>,
    /// Every action that reached the source.
    pub acts: Vec<Action>,
    /// What to say to a vote on the gate with this id.
    pub refusals: HashMap<String, Refusal>,
}

#[derive(Default)]
pub struct Scripted(Mutex<World>);

impl Scripted {
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }
}

impl World {
    pub fn run(&mut self, gate: &str) -> &mut Run {
        self.runs
            .iter_mut()
            .find(|run| run.run_id.0 == format!("run-{gate}"))
            .unwrap()
    }

    pub fn gate(&mut self, id: &str) -> &mut Gate {
        self.run(id).gate.as_mut().unwrap()
    }

    pub fn decide(&mut self, id: &str, by: &str, status: GateStatus) -> Run {
        let run = self
            .runs
            .iter_mut()
            .find(|run| run.gate.as_ref().is_some_and(|gate| gate.gate_id.0 == id))
            .unwrap();
        let mut gate = *run.gate.take().unwrap();
        gate.status = status;
        run.status = RunStatus::Completed;
        gate.resolutions.push(vote(by, Decision::Approve, None));
        let run = run.clone();
        self.decided.push(gate);
        run
    }

    pub fn say(&mut self, block: u64, kind: ChunkKind, text: &str) {
        self.chunks.push(Chunk {
            seq: self.chunks.len() as u64 + 1,
            block,
            kind,
            text: text.into(),
        });
    }

    pub fn attach(&mut self, gate: &str, name: &str, content: impl Into<Vec<u8>>) {
        let content = content.into();
        let reference = digest(&content);
        let size = Some(content.len() as u64);
        self.gate(gate).artifacts.push(Artifact {
            name: name.into(),
            reference: reference.clone(),
            digest: Some(reference.clone()),
            size,
        });
        self.files.insert(reference, content);
    }
}

pub fn vote(by: &str, decision: Decision, comment: Option<&str>) -> Resolution {
    Resolution {
        by: by.into(),
        actor: Actor::Person,
        decision,
        comment: comment.map(Into::into),
        at: None,
        roles: Vec::new(),
    }
}

#[async_trait]
impl Source for Scripted {
    fn name(&self) -> &str {
        "local"
    }

    async fn about(&self) -> Result<About> {
        Ok(About::default())
    }

    async fn gates(&self, _: Option<usize>) -> Result<Vec<Gate>> {
        Ok(self
            .world()
            .runs
            .iter()
            .filter_map(|run| run.gate.as_deref().cloned())
            .collect())
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let all = [self.gates(None).await?, self.world().decided.clone()].concat();
        all.into_iter()
            .find(|gate| gate.gate_id == *id)
            .ok_or_else(|| Refusal::no_gate(id))
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        let all: Vec<_> = self
            .world()
            .runs
            .iter()
            .filter(|run| query.admits(run, &run.search_text(), Time(0)))
            .cloned()
            .collect();
        let start = query
            .after
            .as_ref()
            .map_or(0, |after| after.parse().unwrap());
        let next = (start + query.limit < all.len()).then(|| (start + query.limit).to_string());
        Ok(RunPage {
            runs: all.into_iter().skip(start).take(query.limit).collect(),
            next,
        })
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        self.world()
            .runs
            .iter()
            .find(|run| run.run_id == *id)
            .cloned()
            .ok_or_else(|| Refusal::no_run(id))
    }

    async fn find_gates(&self, _: &str) -> Result<Vec<GateId>> {
        unreachable!("the console never parses an id")
    }

    async fn find_runs(&self, _: &str) -> Result<Vec<RunId>> {
        unreachable!("the console never parses an id")
    }

    async fn trace(&self, _: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        Ok(self
            .world()
            .trace
            .iter()
            .skip(start as usize)
            .take(limit)
            .cloned()
            .collect())
    }

    async fn transcript(
        &self,
        _: &RunId,
        after: u64,
        _: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let chunks = self.world().chunks[after as usize..].to_vec();
        out.send(Batch {
            restart: false,
            chunks,
        })
        .await
        .unwrap();
        Ok(())
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        Ok(Content::Bytes(self.world().files[reference].clone()))
    }

    async fn attempts(&self, _: &RunId) -> Result<Vec<Attempt>> {
        let world = self.world();
        let gates = |run: &Run| {
            world
                .decided
                .iter()
                .chain(run.gate.as_deref())
                .filter(|gate| gate.run_id == run.run_id)
                .cloned()
                .collect()
        };
        Ok(world
            .runs
            .iter()
            .map(|run| Attempt {
                gates: gates(run),
                run: run.clone(),
            })
            .collect())
    }

    async fn act(&self, action: Action) -> Result<Run> {
        let mut world = self.world();
        world.acts.push(action.clone());
        match action {
            Action::Answer(vote) | Action::Reject(vote) => match world.refusals.get(&vote.gate.0) {
                Some(refusal) => Err(refusal.clone()),
                None if world.decided.iter().any(|gate| gate.gate_id == vote.gate) => {
                    Err(Refusal::new(Code::StaleGate, "already decided", ""))
                }
                None => Ok(world.decide(&vote.gate.0, "alice", GateStatus::Approved)),
            },
            _ => Ok(world.runs[0].clone()),
        }
    }

    async fn changes(&self, _: Option<&str>) -> Result<Changes> {
        unreachable!("the harness announces changes itself")
    }
}
