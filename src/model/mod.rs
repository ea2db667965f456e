//! The words every layer shares: runs, gates, policies, refusals. Nothing here does IO.

mod action;
mod agent;
mod attention;
pub mod audit;
mod decision;
mod due;
mod event;
mod filter;
mod gate;
mod gate_row;
mod idle;
mod ids;
mod lazy_value;
pub mod limits;
mod map;
mod notification;
mod offers;
pub mod permissions;
pub mod policy;
mod project;
mod records;
mod refusal;
mod relocation;
pub mod rules;
mod run;
mod run_status;
pub mod schema;
pub mod text;
mod then;
pub mod time;
pub mod tool_call;
mod trace;
mod who;

pub use action::{Action, Ask, AskedFile, Emit, Emitted, Lease, Skipped, Start, Ticked, Vote};
pub use agent::{Agent, AgentStatus, Usage};
pub use attention::{Attention, ChangedPin, Reason, Repinned, UnsureEffect};
pub use audit::AuditQuery;
pub use decision::{Decision, Progress, Resolution, Verdict};
pub use due::{Due, DueAction};
pub use event::{
    DecisionMade, Event, EventKind, FileDigest, LoggedEvent, RepinnedFile, SafeToRepeat,
};
pub use filter::Filter;
pub use gate::{Artifact, Gate, GateKind, GateStatus, Summary};
pub use gate_row::GateRow;
pub use idle::{Handler, HandlerKind, Idle};
pub use ids::{GateId, RunId, digest, hex};
pub use lazy_value::LazyValue;
pub use map::{Branch, MapStep, StepState, Tracer, Visit, When, is_inside_call};
pub use notification::{Notification, Occasion};
pub use offers::{Offers, Verb};
pub use project::{AgentProfile, Disabled, ProfileEdit, Switch, WorkflowInfo};
pub use records::{
    Approval, BeforeRepin, DriverClaim, GateContent, GatePosition, GateRecord, Halt, InFlight,
    Outcome, Pin, Resume, RunRecord, StartKey, ValueKey,
};
pub use refusal::{Code, Problem, Refusal, Result};
pub use relocation::Relocation;
pub use rules::{Rule, RuleAnswer, RuleTerms};
pub use run::{Attempt, Decided, Effect, Failure, NextTry, Run, Trigger};
pub use run_status::RunStatus;
pub use then::{DeclaredEnvironment, NextStep, RunsOn, StepClass, Stop, Then, ThenLine};
pub use time::Time;
pub use tool_call::{PermissionRequest, ToolCall};
pub use trace::{Batch, Chunk, ChunkKind, LogChunk, Passage, TraceEntry};
pub use who::{Actor, Who, checked_name, same_person};

/// Declares an enum of the contract's words, so that JSON, the store and the screen spell them alike.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                $(if text.eq_ignore_ascii_case($word) { return Ok(Self::$variant); })+
                Err(format!("`{text}` is not one of {}", Self::WORDS.join(", ")))
            }
        }
    };
}
pub(crate) use words;
