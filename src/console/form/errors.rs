//! Puts each error beside the field that it is about.

use super::field::{Field, Kind};
use crate::model::{Problem, schema};

const REQUIRED: &str = "is required";

impl Field {
    /// Replaces the old errors with those that now keep its value from being sent.
    pub fn validate(&mut self) {
        self.check_what_was_typed();
        match self.value() {
            Ok(Some(value)) => {
                let mut problems = schema::format_problems(self.schema.root(), &value);
                problems.extend(schema::field_problems(self.schema.root(), &value));
                for problem in problems {
                    self.show_error(&problem.field, &problem.message);
                }
            }
            Ok(None) if self.required => self.show_error("", REQUIRED),
            Ok(None) => {}
            Err(invalid) => self.show_error("", &invalid.to_string()),
        }
    }

    /// Finds the errors that need no schema. Their wording is plainer than the validator's.
    fn check_what_was_typed(&mut self) {
        // A field with children leaves it to them to report their own errors.
        let own_problem = if self.all_children().is_empty() {
            self.value().err()
        } else {
            self.option_search_problem()
        };
        self.error = own_problem.map(|problem| problem.to_string());
        let if_child_is_missing = match self.kind {
            Kind::List(_) => "is empty; fill it in, or remove it with ctrl-x",
            Kind::Text(_) => "choose one with ← or →",
            _ => REQUIRED,
        };
        for child in self.children_mut() {
            child.check_what_was_typed();
            if child.required && child.value() == Ok(None) && !child.has_error() {
                child.error = Some(if_child_is_missing.into());
            }
        }
    }

    /// Gives the error to the innermost field that `pointer` reaches, unless that has one already.
    pub fn show_error(&mut self, pointer: &str, message: &str) {
        let (field, rest) = self.locate(pointer);
        let error = schema::describe(&Problem::new(rest, message));
        // A JSON editor holds many values, and each may have an error of its own.
        let is_inside_text = !rest.is_empty() && field.text_input().is_some();
        if is_inside_text && let Some(earlier) = &mut field.error {
            *earlier += &format!("; {error}");
        } else if !field.has_error() {
            field.error = Some(error);
        }
    }

    pub fn has_error(&self) -> bool {
        self.error.is_some() || self.children().any(Field::has_error)
    }
}
