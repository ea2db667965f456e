//! The assistants, and the reply that each of them understands.

use serde_json::{Value, json};

crate::model::words! {
    Assistant { Claude = "claude", Codex = "codex", Gemini = "gemini" }
}

pub enum Answer {
    /// With the tool's new arguments, if the approval changes or confirms them.
    Allow(Option<Value>),
    /// With what the model is told.
    Deny(String),
    /// The assistant must ask in its own prompt.
    OwnPrompt,
    /// The event was no question for holdpoint.
    Nothing,
}

impl Assistant {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    pub fn product(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// The event in which it waits for a decision.
    pub fn request_event(self) -> &'static str {
        match self {
            Self::Claude | Self::Codex => "PermissionRequest",
            Self::Gemini => "BeforeTool",
        }
    }

    /// What goes on stdout, if anything. Codex ignores a reply that has any key it does not know.
    pub fn reply(self, answer: Answer) -> Option<Value> {
        if self == Self::Gemini {
            return gemini_reply(answer);
        }
        let decision = match answer {
            Answer::Allow(None) => json!({"behavior": "allow"}),
            Answer::Allow(Some(input)) => json!({"behavior": "allow", "updatedInput": input}),
            Answer::Deny(message) => json!({"behavior": "deny", "message": message}),
            Answer::OwnPrompt | Answer::Nothing => return None,
        };
        let output = json!({"hookEventName": self.request_event(), "decision": decision});
        Some(json!({"hookSpecificOutput": output}))
    }
}

fn gemini_reply(answer: Answer) -> Option<Value> {
    match answer {
        Answer::Allow(_) => Some(json!({"decision": "allow"})),
        Answer::Deny(reason) => Some(json!({"decision": "deny", "reason": reason})),
        // Gemini takes silence as no objection, and its policy may then run the tool.
        Answer::OwnPrompt => Some(json!({"decision": "ask"})),
        Answer::Nothing => None,
    }
}
