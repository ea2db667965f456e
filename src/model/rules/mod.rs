//! Standing rules, which answer assistants' permission requests without a person.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

mod matching;
mod shell;
#[cfg(test)]
mod tests;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use matching::{Question, answering_rules, is_setting, suggested_pattern};

use super::{Code, Refusal, Result, Time, limits, text};

super::words! {
    #[derive(Default)]
    RuleAnswer { #[default] Allow = "allow", Deny = "deny" }
}

/// What a rule answers, and to what. It applies only where all of its terms hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleTerms {
    pub answer: RuleAnswer,
    /// A command's leading words, such as `cargo test`.
    pub pattern: Option<String>,
    /// A tool's name.
    pub tool: Option<String>,
    /// It applies in this folder and those below it.
    pub folder: Option<String>,
    pub conversation: Option<String>,
    pub until: Option<Time>,
    /// Why. The model hears this when the rule denies.
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    pub id: String,
    /// Who added it.
    pub by: String,
    pub at: Time,
    #[serde(flatten)]
    pub terms: RuleTerms,
}

impl RuleTerms {
    /// Refuses a rule that could never apply, or that would apply to everything.
    pub fn check(&self, now: Time) -> Result<()> {
        let texts = [
            &self.pattern,
            &self.tool,
            &self.folder,
            &self.conversation,
            &self.comment,
        ];
        for text in texts {
            limits::check_comment(text.as_deref())?;
        }
        if self.pattern.is_none() && self.tool.as_ref().is_none_or(String::is_empty) {
            let hint = "Give a command's leading words, such as 'cargo test', or a tool's name.";
            return Err(invalid("a rule needs a pattern or a tool".into(), hint));
        }
        if let Some(pattern) = &self.pattern {
            self.check_pattern(pattern)?;
        }
        if let Some(folder) = &self.folder
            && !matching::is_inside(folder, Path::new("/"))
        {
            let message = format!("`{folder}` is not a whole path");
            return Err(invalid(message, "Write it from `/`, with no `..`."));
        }
        if self.until.is_some_and(|until| until <= now) {
            let message = "the rule would have expired already".into();
            return Err(invalid(message, "Give it a later end, or none."));
        }
        Ok(())
    }

    fn check_pattern(&self, pattern: &str) -> Result<()> {
        let Some(words) = shell::one_plain_command(pattern) else {
            let pattern = text::truncate(pattern, 80);
            let message = format!("`{pattern}` is not the leading words of one plain command");
            let hint = "Leave out wildcards, operators and variables: \
                        'cargo test' already covers whatever arguments follow.";
            return Err(invalid(message, hint));
        };
        if self.answer == RuleAnswer::Allow && matching::names_holdpoint(&words) {
            let message = "no rule may allow holdpoint's own commands";
            let hint = "An assistant could use them to approve its own requests.";
            return Err(Refusal::new(Code::NotAllowed, message, hint));
        }
        Ok(())
    }

    /// Such as `cargo test`, or `tool Edit`.
    pub fn subject(&self) -> String {
        match (&self.pattern, &self.tool) {
            (Some(pattern), Some(tool)) => format!("{pattern} (tool {tool})"),
            (Some(pattern), None) => pattern.clone(),
            (None, tool) => format!("tool {}", tool.as_deref().unwrap_or_default()),
        }
    }

    /// Such as `in /home/ana/shop`, or `anywhere`.
    pub fn place(&self) -> String {
        let conversation = |id| format!("conversation {id}");
        let conversation = self.conversation.as_ref().map(conversation);
        let places: Vec<_> = self.folder.iter().chain(&conversation).collect();
        if places.is_empty() {
            return "anywhere".into();
        }
        format!("in {}", text::list(&places, "and"))
    }

    /// Such as ``allow `cargo test` in /home/ana/shop``.
    pub fn describe(&self) -> String {
        format!("{} `{}` {}", self.answer, self.subject(), self.place())
    }
}

impl Rule {
    /// The comment of a decision that it makes.
    pub fn reason(&self) -> String {
        let rule = format!("rule {}: {}", self.id, self.terms.describe());
        match &self.terms.comment {
            Some(comment) => format!("{comment} ({rule})"),
            None => rule,
        }
    }
}

fn invalid(message: String, hint: &str) -> Refusal {
    Refusal::new(Code::InvalidParams, message, hint)
}
