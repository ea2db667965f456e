//! Agent profiles, and the providers that put a gate's question to a model.

mod anthropic;
mod chat;
mod claude;
mod http;
mod openai;
mod profile;
mod question;
mod replay;
mod reply;
mod secret;
mod transcript;

pub use profile::{Profile, Profiles, Provider};
pub use question::{Question, Verdict};
pub use transcript::Transcript;

use crate::model::{ChunkKind, time};

/// What `agents --init` adds to the project file.
pub const STARTER: &str = include_str!("starter.toml");

/// An error is the cause of a failure, worded for the person who takes over.
type Outcome<T> = Result<T, String>;

impl Profile {
    /// Whether it could be asked now, as far as can be told without sending anything.
    pub fn ready(&self) -> Outcome<()> {
        match self.provider {
            Provider::Anthropic | Provider::Openai => http::Endpoint::of(self).map(drop),
            Provider::ClaudeCli => claude::program(self).and(self.key().map(drop)),
            Provider::Replay => replay::script(self).map(drop),
        }
    }

    /// Dropping the future stops the request. A child process joins the process group `group`.
    pub async fn answer(
        &self,
        question: &Question,
        transcript: &Transcript,
        group: i32,
    ) -> Outcome<Verdict> {
        if self.provider == Provider::Replay {
            transcript.passage(
                ChunkKind::Notice,
                "This is a scripted replay. No model is being asked.",
            );
        } else {
            question.check_size(self.max_input_bytes)?;
        }
        self.ready()?;
        transcript.passage(ChunkKind::Prompt, &question.prompt);
        let late = |_| {
            format!(
                "it gave no answer within its `timeout` of {}",
                time::exact(self.timeout)
            )
        };
        let asked = async {
            match self.provider {
                Provider::Anthropic => {
                    chat::converse::<anthropic::Anthropic>(self, question, transcript).await
                }
                Provider::Openai => {
                    chat::converse::<openai::Openai>(self, question, transcript).await
                }
                Provider::ClaudeCli => claude::ask(self, question, transcript, group).await,
                Provider::Replay => replay::play(self, question, transcript).await,
            }
        };
        tokio::time::timeout(self.timeout, asked)
            .await
            .map_err(late)?
    }
}
