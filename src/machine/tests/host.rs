//! A host with no database, processes or files. It keeps only what the machine tells it to store.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde_json::{Value, json};

use crate::machine::*;
use crate::model::policy::Roles;
use crate::model::*;
use crate::workflow::{self, Workflow};

/// Something that happens to a run.
#[derive(Clone, Debug)]
pub enum Do {
    /// The command in flight exits with status 0, having printed this.
    Print(&'static str),
    Exit(i32),
    /// The driver dies, and a new one takes over.
    Crash,
    Approve(&'static str),
    Answer(&'static str, Value),
    Reject(&'static str),
    /// This much time passes, and the clock ticks.
    Wait(&'static str),
    Write(&'static str, &'static str),
    Remove(&'static str),
    Cancel,
    Retry,
    Repin,
    Extend(&'static str),
    Resolve {
        happened: bool,
    },
}

pub const OK: Do = Do::Print("");

pub struct Host {
    pub workflow: Workflow,
    pub now: Time,
    /// The content of each file, by path.
    pub disk: BTreeMap<String, String>,
    /// Laying out an approved copy fails.
    pub copies_are_damaged: bool,
    pub written: Vec<String>,
    pub run: RunRecord,
    pub gates: Vec<(GateRecord, GateContent)>,
    pub values: BTreeMap<ValueKey, Value>,
    pub passed: Vec<String>,
    pub events: Vec<LoggedEvent>,
    /// The machine's latest wish that this host could not carry out at once.
    pub next: Next,
    /// What a live driver holds in memory.
    driver: Option<State>,
}

pub fn person(name: &str) -> Who {
    Who::new(name, Actor::Person)
}

pub fn exited(code: i32, stdout: &str) -> Ending {
    Ending::Exited(ExitStatus::from_raw(code << 8), stdout.into())
}

/// Engineering is alice and bob, and security is sam.
pub fn parse(yaml: &str) -> Workflow {
    let roles: Roles = serde_json::from_value(json!({
        "engineering": ["alice", "bob"],
        "security": ["sam"],
    }))
    .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("release.yaml");
    std::fs::write(&file, yaml).unwrap();
    workflow::load(&file, &roles, &[]).unwrap()
}

impl Host {
    /// A run that carol has started, in a folder that holds `plan` and `ship.sh`.
    pub fn start(yaml: &str) -> Self {
        Self::new(parse(yaml)).started()
    }

    pub fn new(workflow: Workflow) -> Self {
        let mut host = Self {
            workflow,
            now: Time(0),
            disk: [("plan", "old plan"), ("ship.sh", "old script")]
                .map(|(path, text)| (path.into(), text.into()))
                .into(),
            copies_are_damaged: false,
            written: Vec::new(),
            run: RunRecord {
                id: RunId("run".into()),
                file: Some("release.yaml".into()),
                authors: vec!["carol".into()],
                ..RunRecord::default()
            },
            gates: Vec::new(),
            values: BTreeMap::new(),
            passed: Vec::new(),
            events: Vec::new(),
            next: Next::Wait,
            driver: None,
        };
        let pins = host.workflow.pins.iter();
        host.run.pins = pins.map(|path| host.copy(path).unwrap()).collect();
        host
    }

    pub fn started(mut self) -> Self {
        let who = &person("carol");
        self.send(Input::Start { who }).unwrap();
        self
    }

    /// Does each thing in turn. None may be refused.
    pub fn after(mut self, script: &[Do]) -> Self {
        for action in script {
            if let Err(refusal) = self.attempt(action) {
                panic!("{action:?} was refused: {refusal}");
            }
        }
        self
    }

    /// The code and message with which this is refused.
    pub fn refusal(&mut self, action: Do) -> String {
        let refusal = self.attempt(&action).unwrap_err();
        format!("{}: {}", refusal.code, refusal.message)
    }

    pub fn attempt(&mut self, action: &Do) -> Result<()> {
        let who = &person("olga");
        let comment = None;
        match action.clone() {
            Do::Print(stdout) => self.end_command(exited(0, stdout)),
            Do::Exit(code) => self.end_command(exited(code, "")),
            Do::Crash if self.run.status == RunStatus::Running => {
                self.driver = None;
                self.next = Next::Proceed { check_files: true };
                self.drive()
            }
            Do::Crash => Ok(()),
            Do::Approve(name) => self.vote(&person(name), Decision::Approve, Vote::default()),
            Do::Answer(name, value) => {
                let vote = Vote {
                    value: Some(value),
                    ..Vote::default()
                };
                self.vote(&person(name), Decision::Approve, vote)
            }
            Do::Reject(name) => self.vote(&person(name), Decision::Reject, Vote::default()),
            Do::Wait(span) => {
                self.pass_time(span);
                let files = &self.files();
                self.send(Input::Tick { files })
            }
            Do::Write(path, text) => {
                self.disk.insert(path.into(), text.into());
                Ok(())
            }
            Do::Remove(path) => {
                self.disk.remove(path);
                Ok(())
            }
            Do::Cancel => {
                let gate = None;
                self.send(Input::Cancel { who, gate, comment })
            }
            Do::Retry => self.send(Input::Retry {
                who,
                comment,
                files: &self.files(),
            }),
            Do::Repin => self.repin(None),
            Do::Extend(span) => self.send(Input::Extend {
                who,
                gate: &self.latest_gate_id(),
                by: time::parse_duration(span).unwrap(),
                comment,
                files: &self.files(),
            }),
            Do::Resolve { happened } => self.send(Input::Resolve {
                who,
                output: happened.then(|| json!("by hand")),
                seen: None,
                comment,
            }),
        }
    }

    /// No tick comes with it.
    pub fn pass_time(&mut self, span: &str) {
        self.now = self.now.plus(time::parse_duration(span).unwrap());
    }

    /// Votes on the latest gate.
    pub fn vote(&mut self, who: &Who, decision: Decision, mut vote: Vote) -> Result<()> {
        vote.gate = self.latest_gate_id();
        let answer = match self.pending() {
            Some((gate, content)) => check_answer(gate, content, vote.value.take()),
            None => Ok(Value::Null),
        };
        self.send(Input::Vote {
            who,
            decision,
            vote,
            answer,
            files: &self.files(),
        })
    }

    pub fn repin(&mut self, seen: Option<&str>) -> Result<()> {
        let old = self.pins();
        let new = old.iter().map(|pin| self.copy(&pin.path));
        let new = new.collect::<Result<Vec<_>>>()?;
        self.send(Input::Repin(Repin {
            who: &person("olga"),
            seen: seen.map(str::to_owned),
            comment: None,
            gate: self.run.gate.clone().as_ref(),
            old: &old,
            new: &new,
            files: &self.files(),
        }))
    }

    pub fn pins(&self) -> Vec<Pin> {
        let gate = self.pending().map(|(gate, _)| gate);
        all_pins(&self.run, gate).into_iter().cloned().collect()
    }

    pub fn end_command(&mut self, ending: Ending) -> Result<()> {
        let is_intact = |pin: &Pin| self.copy(&pin.path).as_ref() == Ok(pin);
        let changed = approved_pins(&self.run).filter(|pin| !is_intact(pin));
        let changed = changed.cloned().collect();
        let input = match std::mem::replace(&mut self.next, Next::Wait) {
            Next::RunRecover(call) => Input::RecoverEnded {
                input: call.input,
                ending,
            },
            other => {
                self.next = other;
                Input::CommandEnded { ending, changed }
            }
        };
        let state = self.driver.take().unwrap_or_else(|| self.load());
        self.apply(state, input)?;
        self.drive()
    }

    /// A fact from anyone but the driver. It meets the run as stored.
    pub fn send(&mut self, input: Input) -> Result<()> {
        let needed = results_read_on_leaving(&self.workflow, &self.run);
        let state = self.load_results(|id| needed.iter().any(|needed| needed == id));
        let mut advanced = advance(&self.workflow, state, input, self.now)?;
        let refusal = advanced.refusal.take();
        if !advanced.events.is_empty() {
            self.keep(advanced);
            if let Next::Proceed { check_files } = &mut self.next {
                // A new driver starts, and looks at the files first.
                *check_files = true;
                self.driver = None;
            }
            self.drive()?;
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Carries out every wish that takes no time.
    fn drive(&mut self) -> Result<()> {
        for _ in 0..1_000 {
            let files = self.files();
            let input = match std::mem::replace(&mut self.next, Next::Wait) {
                Next::Proceed { check_files } => Input::Proceed {
                    files: check_files.then_some(&files),
                },
                Next::WriteCopies { copies, work } => Input::CopiesWritten {
                    result: self.write_copies(copies),
                    work,
                },
                Next::PrepareGate(draft) => Input::GatePrepared {
                    facts: self.gate_facts(&draft),
                    draft,
                },
                other => {
                    self.next = other;
                    return Ok(());
                }
            };
            let state = self.driver.take().unwrap_or_else(|| self.load());
            self.apply(state, input)?;
        }
        panic!("the machine never waits: {}", self.path());
    }

    fn apply(&mut self, mut state: State, input: Input) -> Result<()> {
        state.log = "its log".into();
        self.keep(advance(&self.workflow, state, input, self.now)?);
        Ok(())
    }

    fn keep(&mut self, advanced: Advanced) {
        assert!(!advanced.events.is_empty() || advanced.changes.is_empty());
        for change in advanced.changes {
            match change {
                Change::Value(key, Some(value)) => drop(self.values.insert(key, value)),
                Change::Value(key, None) => drop(self.values.remove(&key)),
                Change::NewGate(gate, content) => self.gates.push((*gate, *content)),
                Change::Gate(gate) => self.stored_gate(&gate.id).0 = (*gate).clone(),
                Change::GateContent(id, content) => self.stored_gate(&id).1 = *content,
                Change::Passed(step) => self.passed.push(step),
            }
        }
        if !advanced.events.is_empty() {
            // Through JSON, as a store would.
            let stored = serde_json::to_string(&advanced.state.run).unwrap();
            self.run = serde_json::from_str(&stored).unwrap();
        }
        self.events.extend(advanced.events);
        self.driver = Some(advanced.state);
        self.next = advanced.next;
    }

    pub fn load(&self) -> State {
        self.load_results(|_| true)
    }

    /// The run as stored, with the results of only the steps that `is_wanted` names.
    fn load_results(&self, is_wanted: impl Fn(&str) -> bool) -> State {
        let params = self.values.get(&ValueKey::Params).cloned();
        let results = self.values.iter().filter_map(|(key, value)| {
            let (group, name) = key.path();
            let is_loaded = !name.is_empty() && (group != "steps" || is_wanted(name));
            is_loaded.then(|| (group.into(), name.into(), LazyValue::as_text(value)))
        });
        let (gate, content) = self.pending().cloned().unzip();
        State {
            run: self.run.clone(),
            gate,
            content: content.unwrap_or_default(),
            values: Values::new(
                &self.workflow,
                &self.run,
                "/store/runs/run".into(),
                params.unwrap_or_default().into(),
                results.collect(),
            ),
            log: String::new(),
        }
    }

    fn stored_gate(&mut self, id: &GateId) -> &mut (GateRecord, GateContent) {
        let mut gates = self.gates.iter_mut();
        gates.find(|(gate, _)| gate.id == *id).unwrap()
    }

    pub fn files(&self) -> Files {
        let mut files = Files::default();
        for (path, text) in &self.disk {
            files.digests.insert(path.clone(), digest(text));
        }
        files
    }

    pub fn copy(&self, path: &str) -> Result<Pin> {
        let missing = || Refusal::new(Code::NotFound, "no such file", "");
        let text = self.disk.get(path).ok_or_else(missing)?;
        Ok(Pin {
            path: path.into(),
            digest: digest(text),
            size: text.len() as u64,
        })
    }

    fn write_copies(&mut self, copies: Vec<NeededCopy>) -> Result<(), CopyFailure> {
        for copy in copies {
            if self.copies_are_damaged {
                return Err(CopyFailure {
                    name: copy.variable,
                    refusal: Refusal::new(Code::StoreError, "damaged", ""),
                });
            }
            self.written.push(copy.pin.path);
        }
        Ok(())
    }

    fn gate_facts(&self, draft: &GateDraft) -> Result<GateFacts, CopyFailure> {
        let copy = |path: &String| {
            let name = Some(path.clone());
            self.copy(path)
                .map_err(|refusal| CopyFailure { name, refusal })
        };
        let is_earlier = |gate: &GateRecord| Some(&gate.id) == draft.earlier_gate.as_ref();
        let earlier = self.gates.iter().find(|(gate, _)| is_earlier(gate));
        Ok(GateFacts {
            id: GateId(format!("gate{}", self.gates.len())),
            artifacts: draft.artifacts.iter().map(copy).collect::<Result<_, _>>()?,
            earlier_gate: earlier.cloned().map(Box::new),
            profile: draft.takes_agent.then(|| profile("triage")),
        })
    }

    fn pending(&self) -> Option<&(GateRecord, GateContent)> {
        let is_pending = |gate: &GateRecord| Some(&gate.id) == self.run.gate.as_ref();
        self.gates.iter().find(|(gate, _)| is_pending(gate))
    }

    pub fn latest_gate_id(&self) -> GateId {
        let latest = self.gates.last().map(|(gate, _)| gate.id.clone());
        latest.unwrap_or_default()
    }

    /// The latest gate.
    pub fn gate(&self) -> &GateRecord {
        &self.gates.last().unwrap().0
    }

    pub fn content(&self) -> &GateContent {
        &self.gates.last().unwrap().1
    }

    /// The command that is running.
    pub fn call(&self) -> &Call {
        match &self.next {
            Next::RunCommand(call) | Next::RunRecover(call) => call,
            _ => panic!("no command is running: {}", self.path()),
        }
    }

    pub fn error(&self) -> &str {
        self.run.error.as_deref().unwrap_or_default()
    }

    pub fn output(&self) -> &Value {
        &self.values[&ValueKey::Output]
    }

    /// The steps that have begun, in order, and then the run's status or its reason for attention.
    pub fn path(&self) -> String {
        let begins = [EventKind::StepStarted, EventKind::GateOpened];
        let begun = self.events.iter();
        let begun = begun.filter(|logged| begins.contains(&logged.event.kind()));
        let steps: Vec<_> = begun.filter_map(|logged| logged.step.as_deref()).collect();
        let reason = self.run.attention_reason().map(Reason::word);
        let state = reason.unwrap_or(self.run.status.word());
        format!("{} => {state}", steps.join(" "))
    }

    /// The text of each event of this kind.
    pub fn texts(&self, kind: EventKind) -> Vec<String> {
        let events = self.events.iter();
        let events = events.filter(|logged| logged.event.kind() == kind);
        events.map(LoggedEvent::text).collect()
    }

    /// The stored fields of the latest event of this kind.
    pub fn data(&self, kind: EventKind) -> Value {
        let mut events = self.events.iter();
        let latest = events.rfind(|logged| logged.event.kind() == kind);
        serde_json::to_value(latest.unwrap().data()).unwrap()
    }

    /// The repairs that are on offer.
    /// Leaves out `reassign`, which every unfinished run offers.
    pub fn offered(&self) -> String {
        let offers = offers::repairs(&self.run, self.pending().map(|(gate, _)| gate));
        let verbs: Vec<_> = offers
            .without(&[Verb::Reassign])
            .offered()
            .map(Verb::word)
            .collect();
        verbs.join(" ")
    }
}

pub fn profile(name: &str) -> ProfileChoice {
    ProfileChoice {
        name: name.into(),
        scripted: false,
    }
}

/// Runs each script on a fresh run of the workflow, and compares the path that it took.
#[track_caller]
pub fn check_paths(yaml: &str, table: &[(&[Do], &str)]) {
    for (script, path) in table {
        assert_eq!(Host::start(yaml).after(script).path(), *path, "{script:?}");
    }
}
