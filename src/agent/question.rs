//! The prompt that a model is given for a gate.

use super::error::AgentError;
use crate::model::Gate;

/// Inputs larger than this are not indented, which would only cost tokens.
const MAX_INDENTED_BYTES: usize = 16 << 10;

pub struct Question {
    pub(super) gate: Gate,
    pub(super) prompt: String,
    input_bytes: usize,
}

impl Question {
    /// `hint` is advice from a person who has asked the agent to try again.
    pub fn new(gate: Gate, hint: Option<&str>) -> Self {
        let compact = gate.inputs.to_string();
        let input_bytes = compact.len();
        let inputs = if input_bytes > MAX_INDENTED_BYTES {
            compact
        } else {
            format!("{:#}", gate.inputs)
        };
        let mut prompt = format!("Question: {}\n\nInputs:\n{inputs}", gate.title);
        if !gate.absent.is_empty() {
            prompt += "\n\nInputs that had no value: ";
            prompt += &gate.absent.join(", ");
        }
        if !gate.artifacts.is_empty() {
            let names = gate.artifacts.iter().map(|artifact| artifact.name.as_str());
            prompt += "\n\nFiles that a person would be shown, and that you are not given: ";
            prompt += &names.collect::<Vec<_>>().join(", ");
        }
        if let Some(hint) = hint {
            prompt += "\n\nAdvice from the person who asked you again: ";
            prompt += hint;
        }
        Self {
            gate,
            prompt,
            input_bytes,
        }
    }

    pub(super) fn check_size(&self, limit: usize) -> Result<(), AgentError> {
        let bytes = self.input_bytes;
        if bytes > limit {
            return Err(AgentError::InputsTooLarge { bytes, limit });
        }
        Ok(())
    }
}
