//! Who is acting.

use super::{Code, Refusal, Result, text};

super::words! {
    Actor {
        Person = "person",
        Assistant = "assistant",
        Agent = "agent",
        Clock = "clock",
        Rule = "rule",
    }
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Who {
    /// A person, the person an assistant works for or who added a rule, or an agent profile.
    pub name: String,
    pub actor: Actor,
    /// The assistant's own name, when `actor` is an assistant.
    pub assistant: Option<String>,
    /// Recorded beside a name that is only a claim.
    pub os_user: Option<String>,
    /// The name came from a token.
    pub verified: bool,
    /// Names the HTTP request that asked, so that its receipt commits with the change itself.
    pub request: Option<String>,
}

impl Who {
    pub fn new(name: impl Into<String>, actor: Actor) -> Self {
        Self {
            name: name.into(),
            actor,
            assistant: None,
            os_user: None,
            verified: false,
            request: None,
        }
    }

    pub fn clock() -> Self {
        Self::new("clock", Actor::Clock)
    }
}

/// `Alice` and `alice` are one person, or a shift key would defeat a two-person rule.
pub fn same_person(a: &str, b: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    folded(a).eq(folded(b))
}

/// A person's name without the space around it. `hint` says where the name came from.
pub fn checked_name<'a>(name: &'a str, hint: &str) -> Result<&'a str> {
    const NAME_BYTES: usize = 200;
    let name = name.trim();
    if name.is_empty() || name.len() > NAME_BYTES || name.contains(text::is_unsafe) {
        let message = "a name must be one short line with no control characters";
        return Err(Refusal::new(Code::NotAllowed, message, hint));
    }
    Ok(name)
}
