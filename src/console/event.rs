//! Everything that can change the console's state: the user's input, and the results of effects.

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::layout::Size;

use super::effect::{DialogId, Generation, HighlightKey};
use super::item::{Item, SourceIndex, Target};
use super::pages::artifact::OpenedArtifact;
use super::pages::attempts::AttemptsPage;
use super::pages::map::MapPage;
use super::pages::transcript::TranscriptUpdate;
use super::text::Line;
use super::theme::Theme;
use super::view::View;
use crate::model::{Gate, Refusal, Result, Run};
use crate::source::{About, Changes, InboxQuery, RunQuery};

pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Mouse(MouseEvent),
    /// Also sent once a second, so that the times on the screen move on.
    Resize(Size),
    SourceConnected(SourceIndex, About),
    SourceDown(SourceIndex, Refusal),
    SourceChanged(SourceIndex, Changes),
    Inbox(InboxReply),
    Runs(RunsReply),
    Project {
        view: View,
        source: SourceIndex,
        items: Result<Vec<Item>>,
    },
    LastRuns {
        source: SourceIndex,
        workflow: String,
        runs: Vec<Run>,
    },
    /// Carries the generation of the request that it answers.
    Detail(Generation, DetailReply),
    Neighbour(Neighbour),
    /// One result for each request that the dialog submitted, in the same order.
    ActionResults(DialogId, Vec<Result<Run>>),
    ProjectResult(DialogId, Result<ProjectChanged>),
    /// The text that came back from `$EDITOR`.
    Edited(Result<String>),
    ThemeLoaded(Theme),
    /// News for the footer, good or bad.
    Message(Result<String>),
}

pub struct ProjectChanged {
    pub message: String,
    /// The run, if one was started.
    pub started: Option<Item>,
}

pub struct InboxReply {
    pub source: SourceIndex,
    pub query: InboxQuery,
    pub items: Vec<Item>,
    /// How many gates are pending in all, which may be more than the query asked for.
    pub total: usize,
}

pub struct RunsReply {
    pub view: View,
    pub source: SourceIndex,
    pub query: RunQuery,
    pub result: Result<RunItems>,
}

pub struct RunItems {
    pub items: Vec<Item>,
    pub has_more: bool,
    /// These are the runs found so far, and the search goes on.
    pub is_partial: bool,
}

/// What was read ahead about a row next to the cursor.
pub struct Neighbour {
    pub target: Target,
    pub replies: Vec<DetailReply>,
}

pub enum DetailReply {
    Overview(Result<Box<LoadedRun>>),
    Timeline(Vec<Line>),
    Map(MapPage),
    Transcript(TranscriptUpdate),
    Attempts(AttemptsPage),
    Artifact {
        reference: String,
        opened: Result<OpenedArtifact>,
    },
    Highlighted {
        key: HighlightKey,
        block: usize,
        lines: Vec<Line>,
    },
}

/// The selected row, read in full from its source.
pub struct LoadedRun {
    pub run: Run,
    /// The selected gate, or else the run's pending one.
    pub gate: Option<Gate>,
    /// The diff of the edit that a permission request asks about.
    pub change: Option<String>,
    /// The part of the Overview tab that does not change with the time.
    pub overview: Vec<Line>,
}
