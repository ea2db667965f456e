//! Agent profiles, and the providers that put a gate's question to a model.
//!
//! Start in `answer`, which picks the provider. `chat` holds a conversation over HTTP, in the wire
//! format of `anthropic`, `openai` or `responses`. `claude` runs a program, and `replay` plays a
//! script.

mod answer;
mod anthropic;
mod chat;
mod claude;
mod claude_output;
mod editing;
mod endpoint;
mod error;
mod http;
mod openai;
mod profile;
mod profiles;
mod question;
mod replay;
mod reply;
mod responses;
mod retry;
mod secret;
mod tools;
mod transcript;
mod wire;

pub use editing::save_profile;
pub use profile::Provider;
pub use profiles::Profiles;
pub use question::Question;
pub use tools::Verdict;
pub use transcript::Transcript;

/// What `agents --init` adds to the project file.
pub const STARTER_CONFIG: &str = include_str!("starter.toml");
