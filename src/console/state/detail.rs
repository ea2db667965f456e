//! What the detail pane has loaded about the selected row.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use regex::Regex;
use tokio::sync::Mutex;

use crate::console::effect::{Generation, HighlightKey};
use crate::console::event::LoadedRun;
use crate::console::item::{RowId, Target};
use crate::console::pages::artifact::OpenedArtifact;
use crate::console::pages::attempts::AttemptsPage;
use crate::console::pages::map::MapPage;
use crate::console::pages::transcript::{TranscriptRenderer, TranscriptUpdate};
use crate::console::text::{Line, TextFile, Viewport};
use crate::console::theme::Tone;
use crate::console::view::Tab;
use crate::model::{Artifact, Gate, GateId, Refusal, Result, Run, Time};

const MOST_TRANSCRIPT_LINES: usize = 200_000;
const BLOCKS_KEPT_EACH_WAY: usize = 16;

#[derive(Default)]
pub struct Detail {
    pub row: Option<RowId>,
    /// Set if the row is a gate or a run.
    pub target: Option<Target>,
    pub generation: Generation,
    pub tab: Tab,
    /// How wide its text is.
    pub columns: usize,
    pub loaded: Option<Box<LoadedRun>>,
    /// Why the latest attempt to load the run failed. `loaded` may still hold an older copy.
    pub error: Option<Refusal>,
    pub search: Option<Regex>,
    pub artifact: ArtifactViewer,
    pub attempts: Option<AttemptsPage>,
    pub timeline: Vec<Line>,
    pub map: MapPage,
    /// The line that the map was last scrolled to by itself.
    pub map_top: usize,
    /// Those of the workflow, if the row is one.
    pub last_runs: Vec<Run>,
    pub transcript: Transcript,
    /// The tabs whose content is up to date or on its way. Remove a tab to have it fetched again.
    pub requested: HashSet<Tab>,
    pub neighbours_requested: bool,
    /// When the gate on screen last changed, or gave way to another, without the cursor moving.
    pub gate_changed_at: Option<Time>,
    last_gate: Option<GateRevision>,
    viewports: [Viewport; Tab::ALL.len()],
}

#[derive(PartialEq)]
struct GateRevision {
    gate: GateId,
    revision: String,
}

#[derive(Default)]
pub struct Transcript {
    pub finished: Vec<Line>,
    /// The last few lines, which may still change as more text arrives.
    pub tail: Vec<Line>,
    pub renderer: Arc<Mutex<TranscriptRenderer>>,
}

#[derive(Default)]
pub struct ArtifactViewer {
    /// The position of the chosen artifact in [`Detail::artifacts`].
    pub index: usize,
    /// The reference of the artifact that was last requested.
    pub reference: Option<String>,
    pub opened: Option<Result<OpenedArtifact>>,
    /// The user asked for the text as written, and not the formatted view.
    pub verbatim: bool,
    pub highlights: Highlights,
}

/// The syntax colours of one text. They are worked out a block of lines at a time.
#[derive(Default)]
pub struct Highlights {
    pub key: Option<HighlightKey>,
    pub blocks: HashMap<usize, Vec<Line>>,
    pub requested_blocks: Vec<usize>,
}

impl Highlights {
    /// Forgets the blocks that are far from this one. They are coloured again when they are needed.
    pub fn add(&mut self, block: usize, lines: Vec<Line>) {
        let is_near = |other: &usize| other.abs_diff(block) <= BLOCKS_KEPT_EACH_WAY;
        self.blocks.retain(|other, _| is_near(other));
        self.blocks.insert(block, lines);
    }
}

impl Transcript {
    /// Returns how many lines it removed from the start, to stay within its limit.
    fn apply(&mut self, mut update: TranscriptUpdate) -> usize {
        if update.restart {
            self.finished.clear();
        }
        self.finished.append(&mut update.finished);
        self.tail = update.tail;
        if self.finished.len() <= MOST_TRANSCRIPT_LINES {
            return 0;
        }
        // A quarter goes at once, since each removal moves all the rest.
        let removed = self.finished.len() - MOST_TRANSCRIPT_LINES * 3 / 4;
        self.finished.drain(..removed);
        let notice = "… earlier lines are not shown: `holdpoint transcript` prints them all";
        self.finished[0] = Line::new(notice, Tone::Muted);
        removed
    }
}

impl Detail {
    pub fn update_transcript(&mut self, update: TranscriptUpdate) {
        let removed = self.transcript.apply(update);
        self.viewport_mut(Tab::Transcript).forget_lines(removed);
    }

    /// Forgets everything but the chosen tab, and starts a new generation.
    pub fn switch_to(&mut self, row: Option<RowId>) {
        let target = match &row {
            Some(RowId::Run(target)) => Some(target.clone()),
            _ => None,
        };
        *self = Self {
            row,
            target,
            generation: self.generation + 1,
            tab: self.tab,
            ..Self::default()
        };
        for tab in Tab::ALL {
            self.viewport_mut(tab).follow = tab.is_stream();
        }
        // Wrapping would break the map's lines.
        self.viewport_mut(Tab::Map).no_wrap = true;
    }

    pub fn set_loaded(&mut self, loaded: Box<LoadedRun>, now: Time) {
        if let Some(gate) = &loaded.gate {
            let current = GateRevision {
                gate: gate.gate_id.clone(),
                revision: gate.revision.clone(),
            };
            if self.last_gate.as_ref().is_some_and(|last| *last != current) {
                self.gate_changed_at = Some(now);
            }
            self.last_gate = Some(current);
        }
        self.loaded = Some(loaded);
        self.error = None;
    }

    /// A workflow or a profile has its text as soon as it is selected.
    pub fn has_text(&self) -> bool {
        self.loaded.is_some() || (self.row.is_some() && self.target.is_none())
    }

    pub fn is_loading(&self) -> bool {
        self.target.is_some() && self.loaded.is_none() && self.error.is_none()
    }

    pub fn run(&self) -> Option<&Run> {
        Some(&self.loaded.as_ref()?.run)
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.loaded.as_ref()?.gate.as_ref()
    }

    pub fn change(&self) -> Option<&str> {
        self.loaded.as_ref()?.change.as_deref()
    }

    pub fn viewport(&self, tab: Tab) -> &Viewport {
        &self.viewports[tab as usize]
    }

    pub fn viewport_mut(&mut self, tab: Tab) -> &mut Viewport {
        &mut self.viewports[tab as usize]
    }

    /// The gate's artifacts. A run with no pending gate has those of the gates that it has passed.
    pub fn artifacts(&self) -> &[Artifact] {
        match (self.gate(), &self.attempts) {
            (Some(gate), _) => &gate.artifacts,
            (None, Some(attempts)) => &attempts.artifacts,
            (None, None) => &[],
        }
    }

    pub fn current_artifact(&self) -> Option<&Artifact> {
        let artifacts = self.artifacts();
        artifacts.get(self.artifact.index).or(artifacts.first())
    }

    pub fn opened_artifact(&self) -> Option<&OpenedArtifact> {
        self.artifact.opened.as_ref()?.as_ref().ok()
    }

    pub fn shows_formatted(&self) -> bool {
        let has_formatted_view = self
            .opened_artifact()
            .is_some_and(OpenedArtifact::is_formatted);
        has_formatted_view && !self.artifact.verbatim
    }

    /// The artifact's text, or `None` if something such as a table is shown in its place.
    pub fn artifact_text(&self) -> Option<&Arc<TextFile>> {
        let opened = self.opened_artifact()?;
        if self.artifact.verbatim {
            opened.verbatim.as_ref()
        } else if opened.rendered.is_none() {
            opened.readable.as_ref()
        } else {
            None
        }
    }

    /// Until the attempts are loaded, this is the run's own number, which may be too low.
    pub fn attempt_count(&self) -> usize {
        match &self.attempts {
            Some(attempts) => attempts.count,
            None => self.run().map_or(0, |run| run.attempt as usize),
        }
    }

    /// The tab that is most worth showing under the overview, when there is room.
    pub fn companion_tab(&self) -> Tab {
        match self.gate() {
            Some(gate) if gate.agent.is_some() || gate.project.is_some() => Tab::Transcript,
            Some(gate) if !gate.artifacts.is_empty() => Tab::Artifacts,
            _ => Tab::Timeline,
        }
    }
}
