//! The IO that the state asks for. The runtime carries it out, and reports back with an event.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Mutex;

use super::actions::{ProjectRequest, Request};
use super::item::{SourceIndex, Target};
use super::pages::transcript::TranscriptRenderer;
use super::text::TextFile;
use super::view::View;
use crate::model::Artifact;
use crate::source::RunQuery;

/// Goes up each time the detail pane moves to another row. A reply that carries an older number is
/// about a row that is no longer shown, and is dropped.
pub type Generation = u64;

/// Tells which dialog a result belongs to, even once that dialog has been closed.
pub type DialogId = u64;

#[derive(Clone)]
pub enum Effect {
    /// May be dropped in favour of a newer read of the same kind.
    Read(Read),
    /// Always runs to its end, since a person asked for it.
    Task(Task),
    Notify(Notification),
    Terminal(TerminalEffect),
}

#[derive(Clone)]
pub enum Read {
    Runs {
        view: View,
        source: SourceIndex,
        query: RunQuery,
    },
    /// The rows of the Workflows, Agents or Rules view.
    Project { view: View, source: SourceIndex },
    /// The rows next to the cursor, each with the name under which its source knows this user.
    Neighbours { targets: Vec<(Target, String)> },
    LastRuns {
        source: SourceIndex,
        workflow: String,
    },
    Detail {
        generation: Generation,
        target: Target,
        request: DetailRequest,
    },
}

/// What the detail pane needs to know about its row.
#[derive(Clone)]
pub enum DetailRequest {
    Overview {
        /// The name under which the source records this user's decisions.
        me: String,
    },
    Timeline,
    Map,
    /// The renderer remembers how far it has read, so a second request carries on from there.
    Transcript(Arc<Mutex<TranscriptRenderer>>),
    Attempts {
        /// The step of the gate on screen, which is the one to compare between attempts.
        step: Option<String>,
    },
    Artifact(Artifact),
    Highlight {
        key: HighlightKey,
        file: Arc<TextFile>,
        blocks: Vec<usize>,
    },
}

/// Which text a set of syntax colours belongs to. An artifact has two: formatted, and verbatim.
#[derive(Clone, PartialEq)]
pub struct HighlightKey {
    pub reference: String,
    pub formatted: bool,
}

#[derive(Clone)]
pub enum Task {
    /// Send what was confirmed in a dialog, one request after the other.
    Submit(DialogId, Vec<Submission>),
    ChangeProject(DialogId, SourceIndex, ProjectRequest),
    SaveFile {
        path: String,
        export: Export,
    },
    LoadTheme(String),
    SaveFilter {
        name: String,
        filter: String,
    },
}

#[derive(Clone)]
pub struct Submission {
    pub source: SourceIndex,
    pub request: Request,
}

/// What to put in a saved file.
#[derive(Clone)]
pub enum Export {
    Text(String),
    /// Read again from the source, so that the file gets the exact bytes.
    Artifact {
        source: SourceIndex,
        reference: String,
    },
}

/// One call of the user's notify command.
#[derive(Clone)]
pub struct Notification {
    pub kind: AlertKind,
    /// What the command reads on its standard input.
    pub payload: Value,
}

#[derive(Clone, Copy)]
pub enum AlertKind {
    NewGate,
    NearlyDue,
}

#[derive(Clone)]
pub enum TerminalEffect {
    Copy(String),
    /// Open `$EDITOR` on this text, in a file with this extension.
    Edit(String, &'static str),
    /// Open `$PAGER`.
    Page(Arc<TextFile>),
    SetTitle(String),
    Bell,
    DesktopNotification(String),
    Repaint,
    Suspend,
    Quit,
}
