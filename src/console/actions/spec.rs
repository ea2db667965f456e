//! What the console has to know about an action.

use super::rule::OfferedRule;
use crate::console::form::Form;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Action, Gate, GateId, GateKind, RuleTerms, Run, RunId, Time, Verb, Vote};
use jiff::tz::TimeZone;

/// The name of a form's free-text part.
pub const COMMENT: &str = "comment";

/// For an action that has nothing more helpful to say about why it is missing.
pub const NOT_OFFERED: &str = "this run does not offer that";

pub struct ActionSpec {
    /// Its name in the palette, and under `[keys]` in the settings.
    pub name: &'static str,
    /// Its default keys, with spaces between them.
    pub keys: &'static str,
    pub help: &'static str,
    pub wording: Wording,
    /// What the gate or the run must offer for the action to be available.
    pub verb: Verb,
    /// The reason to show when the source neither offers the verb nor says why not.
    pub not_offered: &'static str,
    pub scope: Scope,
    pub revision: Revision,
    /// It settles a gate. Such an action can be applied to all the marked gates at once.
    pub decides_gate: bool,
    /// Once it is done, the inbox's cursor moves to the next row.
    pub advances_cursor: bool,
    pub footer_rank: FooterRank,
    /// What a person should read before confirming. Put warnings last, next to the form.
    pub consequences: fn(&Context) -> Vec<Line>,
    pub form: fn(&Context) -> Form,
    /// Turns the filled-in form into what is sent.
    pub request: fn(Confirmed) -> Result<Request, InvalidField>,
}

/// Every action is a `static`, so its address identifies it.
impl PartialEq for ActionSpec {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl ActionSpec {
    /// Whether it lets a gate pass, by an approval or an answer.
    pub fn is_approval(&self) -> bool {
        self.verb == Verb::Answer
    }

    /// It decides nothing, and the question is not lost, so its key alone is enough.
    pub fn needs_no_confirming(&self) -> bool {
        self.verb == Verb::HandBack
    }

    /// Approving is called something else at a gate that asks for a value, or that only waits.
    pub fn wording_at(&self, gate: Option<GateKind>) -> Wording {
        if !self.is_approval() {
            return self.wording;
        }
        match gate {
            Some(GateKind::Input | GateKind::Agent) => Wording::ANSWER,
            Some(GateKind::Timer) => Wording::SKIP_WAIT,
            Some(GateKind::Approval) | None => self.wording,
        }
    }
}

/// How the screen refers to an action.
#[derive(Clone, Copy)]
pub struct Wording {
    /// In the footer, and as the dialog's title.
    pub label: &'static str,
    /// Starts the message that says it was done.
    pub past_tense: &'static str,
    /// The colour of the dialog's border.
    pub tone: Tone,
}

impl Wording {
    pub const ANSWER: Self = Self::new("answer", "Answered", Tone::Good);
    const SKIP_WAIT: Self = Self::new("skip the wait", "Skipped the wait of", Tone::Good);

    pub const fn new(label: &'static str, past_tense: &'static str, tone: Tone) -> Self {
        Self {
            label,
            past_tense,
            tone,
        }
    }
}

/// What an action applies to.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A pending gate.
    Gate,
    /// The run as it stands. If a gate is on screen, that gate must still be pending.
    RunOrGate,
    /// The run, whatever has become of the gate on screen.
    Run,
}

/// Which revision is sent with an action, so that the source can refuse it if what the person
/// saw has changed since.
#[derive(Clone, Copy)]
pub enum Revision {
    None,
    OfGate,
    OfAttention,
    OfIdleRun,
}

impl Revision {
    pub fn current<'a>(self, run: &'a Run, gate: Option<&'a Gate>) -> Option<&'a String> {
        match self {
            Self::None => None,
            Self::OfGate => Some(&gate?.revision),
            Self::OfAttention => Some(&run.attention.as_ref()?.revision),
            Self::OfIdleRun => Some(&run.idle.as_ref()?.revision),
        }
    }
}

/// The footer has room for only a few keys. This says how much an action deserves a place.
#[derive(Clone, Copy, PartialEq)]
pub enum FooterRank {
    Normal,
    /// It gives up on the run, so it goes last when the run could be repaired.
    AfterRepairs,
    /// Shown only on a wide screen, or when the run needs repair.
    Rare,
    /// Nearly every run offers it, and nearly none needs it.
    Never,
}

/// What a dialog is being opened for.
pub struct Context<'a> {
    pub run: &'a Run,
    pub gate: Option<&'a Gate>,
    /// The name under which the source records this user's decisions.
    pub me: &'a str,
    /// The diff of the edit that the gate asks about.
    pub change: Option<&'a str>,
    pub now: Time,
    pub zone: &'a TimeZone,
}

/// A dialog that was confirmed, for one of the gates or runs that it lists.
pub struct Confirmed<'a> {
    pub form: &'a Form,
    pub run: RunId,
    pub gate: Option<GateId>,
    /// The revision that was on the screen.
    pub seen: Option<String>,
    /// The gate was marked in the list, so the person may never have opened it.
    pub bulk: bool,
    /// The ways in which a standing rule could be added, for a dialog that offers one.
    pub rules: &'a [OfferedRule],
}

impl Confirmed<'_> {
    pub fn comment(&self) -> Option<String> {
        self.form.text(COMMENT)
    }
}

/// A part of the form that fits its schema and still cannot be used.
pub struct InvalidField {
    pub part: &'static str,
    pub message: String,
}

/// What is sent to a source for one gate or run. In a pair, the second action is sent only if the
/// first was applied.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Single(Action),
    /// One approval among many. It is refused if the gate turns out to need a value.
    BulkApproval(Vote),
    ApproveThenAddRule {
        approve: Action,
        rule: Box<RuleTerms>,
    },
    RejectThenRerun {
        reject: Action,
        rerun: Action,
    },
    /// The new attempt goes first, so that the old one is still there if it is refused.
    RerunThenCancel {
        rerun: Action,
        cancel: Action,
    },
}

/// A form that only asks for a reason.
pub fn reason_form(_: &Context) -> Form {
    Form::default().with_text(COMMENT, "why", None)
}

/// One line of ordinary text, or no line if the text is empty.
pub fn note(text: &str) -> Vec<Line> {
    if text.is_empty() {
        return Vec::new();
    }
    vec![Line::new(text, Tone::Text)]
}

pub fn warning(text: impl AsRef<str>) -> Line {
    Line::new(text, Tone::Warn)
}
