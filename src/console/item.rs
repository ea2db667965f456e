//! One row of a list, and the ids by which the console refers to it.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::pages::map;
use super::text::Line;
use crate::model::{
    AgentProfile, Filter, Gate, GateId, GateRow, Rule, Run, RunId, Time, WorkflowInfo,
};

/// A source's position in the list that the console was opened with.
pub type SourceIndex = usize;

/// A run, or one of its gates. The cursor and dialogs hold one of these and not a row number, so
/// that a refresh which reorders the list cannot point them at something else.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub source: SourceIndex,
    pub run: RunId,
    pub gate: Option<GateId>,
}

impl Target {
    pub fn of_row(source: SourceIndex, row: &GateRow) -> Self {
        Self {
            source,
            run: row.run_id.clone(),
            gate: Some(row.gate_id.clone()),
        }
    }

    pub fn is_gate(&self, gate: &Gate) -> bool {
        self.gate.as_ref() == Some(&gate.gate_id)
    }
}

/// What the cursor is on.
#[derive(Clone, Debug, PartialEq)]
pub enum RowId {
    Run(Target),
    Workflow {
        source: SourceIndex,
        file: String,
        name: String,
    },
    Agent {
        source: SourceIndex,
        name: String,
    },
    Rule {
        source: SourceIndex,
        id: String,
    },
}

/// Identifies a gate among those of every source.
#[derive(PartialEq, Eq, Hash)]
pub struct GateKey {
    pub source: SourceIndex,
    pub gate: GateId,
}

/// A row of the inbox, with the source that it came from.
#[derive(Clone, Copy)]
pub struct ListedGate<'a> {
    pub source: SourceIndex,
    pub row: &'a GateRow,
}

impl ListedGate<'_> {
    pub fn key(self) -> GateKey {
        GateKey {
            source: self.source,
            gate: self.row.gate_id.clone(),
        }
    }
}

pub struct Item {
    pub source: SourceIndex,
    pub row: Row,
    /// The source no longer lists it. It stays while the cursor is on it, so that a key meant for
    /// it cannot land on its neighbour.
    pub gone: bool,
    /// The text that a filter searches, worked out once.
    search_text: String,
}

pub enum Row {
    Gate(Box<GateRow>),
    Run(Box<Run>),
    Workflow(Box<WorkflowRow>),
    Agent(Box<AgentProfile>),
    Rule(Box<Rule>),
}

pub struct WorkflowRow {
    pub info: WorkflowInfo,
    /// Drawn once, since a workflow may have many steps.
    pub map: Vec<Line>,
}

impl Item {
    pub fn gate(source: SourceIndex, row: GateRow) -> Self {
        Self {
            source,
            search_text: row.search_text(),
            row: Row::Gate(Box::new(row)),
            gone: false,
        }
    }

    pub fn run(source: SourceIndex, run: Run) -> Self {
        Self {
            source,
            search_text: String::new(),
            row: Row::Run(Box::new(run)),
            gone: false,
        }
    }

    pub fn workflow(source: SourceIndex, info: WorkflowInfo) -> Self {
        let about = info.description.as_deref().unwrap_or_default();
        let search_text = format!("{} {about} {}", info.name, info.state()).to_lowercase();
        let map = map::of_workflow(&info.steps);
        Self {
            source,
            search_text,
            row: Row::Workflow(Box::new(WorkflowRow { info, map })),
            gone: false,
        }
    }

    pub fn agent(source: SourceIndex, profile: AgentProfile) -> Self {
        Self {
            source,
            search_text: profile.name.to_lowercase(),
            row: Row::Agent(Box::new(profile)),
            gone: false,
        }
    }

    pub fn rule(source: SourceIndex, rule: Rule) -> Self {
        Self {
            source,
            search_text: rule.reason().to_lowercase(),
            row: Row::Rule(Box::new(rule)),
            gone: false,
        }
    }

    pub fn id(&self) -> RowId {
        let source = self.source;
        match &self.row {
            Row::Gate(row) => RowId::Run(Target::of_row(source, row)),
            Row::Run(run) => RowId::Run(Target {
                source,
                run: run.run_id.clone(),
                gate: None,
            }),
            Row::Workflow(row) => RowId::Workflow {
                source,
                file: row.info.file.clone(),
                name: row.info.name.clone(),
            },
            Row::Rule(rule) => RowId::Rule {
                source,
                id: rule.id.clone(),
            },
            Row::Agent(profile) => RowId::Agent {
                source,
                name: profile.name.clone(),
            },
        }
    }

    pub fn as_gate(&self) -> Option<ListedGate<'_>> {
        match &self.row {
            Row::Gate(row) => Some(ListedGate {
                source: self.source,
                row,
            }),
            _ => None,
        }
    }

    pub fn title(&self) -> Cow<'_, str> {
        match &self.row {
            Row::Gate(row) => row.title.as_str().into(),
            Row::Run(run) => run.headline().into(),
            Row::Workflow(row) => row.info.name.as_str().into(),
            Row::Agent(profile) => profile.name.as_str().into(),
            Row::Rule(rule) => rule.terms.subject().into(),
        }
    }

    pub fn is(&self, id: &RowId) -> bool {
        let RowId::Run(target) = id else {
            return self.id() == *id;
        };
        if self.source != target.source {
            return false;
        }
        match &self.row {
            Row::Gate(row) => target.gate.as_ref() == Some(&row.gate_id),
            Row::Run(run) => target.run == run.run_id,
            Row::Workflow(_) | Row::Agent(_) | Row::Rule(_) => false,
        }
    }

    /// A run always passes, because its source has already applied the filter.
    pub fn passes(&self, filter: &Filter, source_name: &str, now: Time) -> bool {
        match &self.row {
            Row::Gate(row) => {
                filter.is_empty() || filter.matches_gate(source_name, row, &self.search_text, now)
            }
            Row::Run(_) => true,
            Row::Workflow(_) | Row::Agent(_) | Row::Rule(_) => filter
                .required_substrings()
                .all(|word| self.search_text.contains(word)),
        }
    }

    /// Gates that need the user come first, and so do newer runs. The rest go by name.
    pub fn list_order(&self, other: &Self) -> Ordering {
        match (&self.row, &other.row) {
            (Row::Gate(a), Row::Gate(b)) => a.needs_me_first().cmp(&b.needs_me_first()),
            (Row::Run(a), Row::Run(b)) => b.started_at.cmp(&a.started_at),
            _ => self
                .title()
                .cmp(&other.title())
                .then(self.source.cmp(&other.source)),
        }
    }
}
