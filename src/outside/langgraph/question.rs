//! What an interrupt asks: its title, its inputs, and the answers that it takes.

use serde_json::{Value, json};

use super::api::Interrupt;
use super::tool_review::ToolReview;
use crate::model::{Code, Refusal, Result, limits, schema, text};

/// Where a plain interrupt's value may hold its question.
const TITLE_KEYS: [&str; 5] = ["question", "title", "message", "prompt", "description"];

pub struct Question<'a> {
    pub interrupt: &'a Interrupt,
    /// Set if it asks about tool calls, by a convention that we know.
    pub review: Option<ToolReview<'a>>,
}

impl<'a> Question<'a> {
    pub fn new(interrupt: &'a Interrupt) -> Self {
        let review = ToolReview::recognise(interrupt);
        Self { interrupt, review }
    }

    pub fn title(&self) -> Option<String> {
        let value = &self.interrupt.value;
        let under_a_key = || TITLE_KEYS.iter().find_map(|key| value[key].as_str());
        let words = match &self.review {
            None => value.as_str().or_else(under_a_key)?,
            Some(review) => match review.description() {
                Some(description) => description,
                None => return Some(review.title()),
            },
        };
        let line = words.lines().map(str::trim).find(|line| !line.is_empty())?;
        Some(text::truncate(line, 200).into_owned())
    }

    pub fn inputs(&self) -> Value {
        let value = &self.interrupt.value;
        match &self.review {
            Some(review) => review.inputs(value),
            None if value.is_object() => value.clone(),
            None => json!({"question": value}),
        }
    }

    pub fn schema(&self) -> Option<Value> {
        match &self.review {
            Some(review) => Some(review.schema()),
            None => self.interrupt.response_schema.clone(),
        }
    }

    /// The value to resume with. If none is given, every tool call is approved.
    pub fn answer(&self, value: Option<Value>) -> Result<Value> {
        let mut value = match (value, &self.review) {
            (Some(value), _) => value,
            (None, Some(review)) => review.approve_all()?,
            // Only the graph knows whether it would read null as yes or as no.
            (None, None) => {
                let message = "this gate needs a value";
                let hint = r#"Give one as JSON, such as --value true or --value '"yes"'."#;
                return Err(Refusal::new(Code::InvalidAnswer, message, hint));
            }
        };
        limits::check_value("the answer", &value)?;
        if let Some(review) = &self.review {
            value = review.checked(value)?;
        }
        if let Some(schema) = &self.interrupt.response_schema {
            schema::check(schema, &value, Code::InvalidAnswer, "the answer")?;
        }
        Ok(value)
    }

    /// The answer that turns every tool call down.
    pub fn rejection(&self, comment: Option<&str>) -> Result<Value> {
        let no_way =
            "this interrupt has no way to say no but the value you answer with; or cancel the run";
        match &self.review {
            Some(review) => review.reject_all(comment),
            None => Err(Refusal::not_offered(no_way)),
        }
    }
}
