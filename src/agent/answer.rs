//! Asks a profile's provider to answer a question.

use super::anthropic::Anthropic;
use super::endpoint::Endpoint;
use super::error::AgentError;
use super::openai::Openai;
use super::profile::{OpenaiApi, Profile, Provider};
use super::question::Question;
use super::responses::Responses;
use super::tools::Verdict;
use super::transcript::Transcript;
use super::{chat, claude, replay};
use crate::model::ChunkKind;

impl Profile {
    /// Checks that the profile could be asked now, as far as can be told without sending anything.
    /// An error is a message for a person.
    pub fn check_ready(&self) -> Result<(), String> {
        self.check_setup().map_err(|error| error.to_string())
    }

    /// Asks the model. An error is a message for the person who takes over the gate.
    ///
    /// Dropping the future stops the request. Any child process joins the process group `group`.
    pub async fn answer(
        &self,
        question: &Question,
        transcript: &Transcript,
        group: i32,
    ) -> Result<Verdict, String> {
        let asking = self.ask_provider(question, transcript, group);
        let result = match tokio::time::timeout(self.timeout, asking).await {
            Ok(result) => result,
            Err(_) => Err(AgentError::TimedOut(self.timeout)),
        };
        result.map_err(|error| error.to_string())
    }

    fn check_setup(&self) -> Result<(), AgentError> {
        match self.provider {
            Provider::Anthropic | Provider::Openai => {
                Endpoint::new(self)?;
            }
            Provider::ClaudeCli => {
                claude::find_program(self)?;
                self.api_key()?;
            }
            Provider::Replay => {
                replay::read_script(self)?;
            }
        }
        Ok(())
    }

    async fn ask_provider(
        &self,
        question: &Question,
        transcript: &Transcript,
        group: i32,
    ) -> Result<Verdict, AgentError> {
        if self.provider == Provider::Replay {
            let notice = "This is a scripted replay. No model is being asked.";
            transcript.start_passage(ChunkKind::Notice, notice);
        } else {
            question.check_size(self.max_input_bytes)?;
        }
        self.check_setup()?;
        transcript.start_passage(ChunkKind::Prompt, &question.prompt);
        match self.provider {
            Provider::Anthropic => chat::ask::<Anthropic>(self, question, transcript).await,
            Provider::Openai => match self.openai_api() {
                OpenaiApi::Chat => chat::ask::<Openai>(self, question, transcript).await,
                OpenaiApi::Responses => chat::ask::<Responses>(self, question, transcript).await,
            },
            Provider::ClaudeCli => claude::ask(self, question, transcript, group).await,
            Provider::Replay => replay::play(self, question, transcript).await,
        }
    }
}
