//! Puts each error beside the field that it is about.

use super::field::{Field, Kind};
use crate::model::{Problem, schema};

impl Field {
    /// Replaces old errors with those that keep its value from being sent.
    pub fn mark_errors(&mut self) {
        self.mark_typing_errors();
        match self.value() {
            Ok(Some(value)) => {
                let mut problems = schema::format_problems(self.rules.root(), &value);
                problems.extend(schema::field_problems(self.rules.root(), &value));
                for problem in problems {
                    self.blame(&problem.field, &problem.message);
                }
            }
            Ok(None) if self.required => self.blame("", "is required"),
            Ok(None) => {}
            Err(problem) => self.blame("", &problem),
        }
    }

    /// Marks what can be told without the schema.
    fn mark_typing_errors(&mut self) {
        self.error = if self.slots().is_empty() {
            self.value().err()
        } else {
            self.unmatched_text()
        };
        let if_missing = match self.kind {
            Kind::List(_) => "is empty; fill it in, or remove it with ctrl-x",
            Kind::Text(_) => "choose one with ← or →",
            _ => "is required",
        };
        for child in self.children_mut() {
            child.mark_typing_errors();
            if child.required && child.value() == Ok(None) && !child.has_error() {
                child.error = Some(if_missing.into());
            }
        }
    }

    /// Gives the error to the innermost field that `pointer` reaches, unless it has a plainer one already.
    pub fn blame(&mut self, pointer: &str, message: &str) {
        let (field, rest) = self.locate(pointer);
        let said = schema::describe(&Problem::new(rest, message));
        // A JSON editor holds many values, and each may have its own error.
        if let Some(earlier) = &mut field.error
            && !rest.is_empty()
            && matches!(field.kind, Kind::Text(_))
        {
            *earlier += &format!("; {said}");
        } else if !field.has_error() {
            field.error = Some(said);
        }
    }

    pub fn has_error(&self) -> bool {
        self.error.is_some() || self.children().any(Field::has_error)
    }
}
