//! What goes into the console's state, and what comes out of it.

use std::sync::Arc;

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::layout::Size;
use serde_json::Value;

use super::pages::artifact::Opened;
use super::pages::attempts::Chain;
use super::pages::transcript::{Feed, Growth};
use super::state::{Item, View};
use super::text::{Line, Plain};
use super::theme::Theme;
use crate::model::{Action, Artifact, Gate, GateId, Refusal, Result, Run, RunId, Trigger};
use crate::source::{About, Changes, InboxQuery, RunQuery};

/// What the cursor, a mark or a dialog holds on to. Never a row number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// An index into the console's sources.
    pub source: usize,
    pub run: RunId,
    pub gate: Option<GateId>,
}

pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Mouse(MouseEvent),
    /// Also sent once a second, so that times on the screen move on.
    Resize(Size),
    About(usize, About),
    Down(usize, Refusal),
    /// The rows that the query found, and how many are pending in all.
    Inbox(usize, InboxQuery, Vec<Item>, usize),
    Changed(usize, Changes),
    /// The rows that the query found, and whether there are more.
    Runs(View, usize, RunQuery, Result<(Vec<Item>, bool)>),
    Triggers(usize, Vec<Trigger>),
    /// A reply about the detail, with the [`Ticket`] of the question.
    Detail(Ticket, Reply),
    /// One result for each action of the dialog with this number.
    Acted(u64, Vec<Result<Run>>),
    Edited(Result<String>),
    Theme(Theme),
    /// A word for the footer.
    Said(Result<String>),
}

/// Changes whenever the detail shows something else, so that a late reply is known for one.
pub type Ticket = u64;

pub enum Reply {
    Shown(Result<Box<Shown>>),
    Timeline(Vec<Line>),
    Transcript(Growth),
    Attempts(Chain),
    /// With the artifact's ref.
    Artifact(String, Result<Opened>),
    /// The artifact's ref, a block's number, and its lines.
    Highlighted(String, usize, Vec<Line>),
}

pub struct Shown {
    pub run: Run,
    pub gate: Option<Gate>,
    pub overview: Vec<Line>,
}

#[derive(Clone)]
pub enum Effect {
    /// Reads may be merged or replaced.
    Read(Read),
    /// What a person decided never is.
    Act(u64, Vec<(usize, Deed)>),
    Save(String, Export),
    Notify(Value),
    LoadTheme(String),
    SaveFilter(String, String),
    Terminal(OnTerminal),
}

#[derive(Clone)]
pub enum Read {
    Runs(View, usize, RunQuery),
    Triggers(usize),
    Detail(Ticket, Target, Question),
}

#[derive(Clone)]
pub enum Question {
    /// With who the source takes the user to be.
    Shown(String),
    Timeline,
    /// The feed carries on from where it got to.
    Transcript(Arc<tokio::sync::Mutex<Feed>>),
    /// With the step of the gate on screen.
    Attempts(Option<String>),
    Artifact(Artifact),
    Highlight(String, Arc<Plain>, Vec<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    One(Action),
    /// The second only if the first was applied.
    Both(Action, Action),
    /// An approval among many, which must not stand in for an answer that needs a value.
    Unread(Action),
}

#[derive(Clone)]
pub enum Export {
    Text(String),
    /// A source and a ref: the exact bytes.
    Artifact(usize, String),
}

#[derive(Clone)]
pub enum OnTerminal {
    Copy(String),
    /// Text, and a file extension.
    Edit(String, &'static str),
    Page(Arc<Plain>),
    Title(String),
    Bell,
    Desktop(String),
    Repaint,
    Suspend,
    Quit,
}
