//! What a dialog says once its sources have answered.

use super::{Dialog, Stage, Stale, Subject};
use crate::console::actions::chosen_rule;
use crate::console::form::VALUE;

use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text::capitalise;
use crate::model::{Code, Refusal, Result, Run, text};

const TITLE_CELLS: usize = 34;

impl Dialog {
    /// The subjects whose results are refusals.
    pub fn refused<'a>(&'a self, results: &'a [Result<Run>]) -> Vec<(&'a Subject, &'a Refusal)> {
        let mut refused = Vec::new();
        for (subject, result) in self.subjects.iter().zip(results) {
            if let Err(refusal) = result {
                refused.push((subject, refusal));
            }
        }
        refused
    }

    /// The message for the footer when nothing was refused.
    pub fn success_message(&self, results: &[Result<Run>]) -> String {
        let done = self.wording().past_tense;
        if let (Some(subject), [Ok(run)]) = (self.single_subject(), results) {
            let title = text::truncate(&subject.title, TITLE_CELLS);
            return format!("{done} \"{title}\". {}", self.what_now(subject, run));
        }
        format!("{done}: {}.", text::count(results.len(), "gate"))
    }

    fn what_now(&self, subject: &Subject, run: &Run) -> String {
        if run.run_id != subject.target.run {
            return format!("Attempt {} has started.", run.attempt);
        }
        if self.is_approval()
            && let Some(gate) = &run.gate
            && subject.target.is_gate(gate)
            && !gate.outstanding.is_empty()
        {
            return format!("It still needs {}.", text::list(&gate.outstanding, "and"));
        }
        if let Some(rule) = chosen_rule(&self.form, &self.rules) {
            return format!("Added a rule for {}.", rule.subject());
        }
        match (&run.project, &run.assistant) {
            (Some(_), Some(assistant)) => format!("It is back with {assistant}."),
            _ => format!("The run is {}.", run.status),
        }
    }

    /// Call this when at least one of `results` is a refusal.
    pub fn show_refusals(&mut self, results: &[Result<Run>]) {
        match results {
            [Err(refusal)] if !self.bulk => self.show_refusal(refusal.clone()),
            _ => self.stage = Stage::Finished(self.bulk_report(results)),
        }
    }

    pub fn show_refusal(&mut self, refusal: Refusal) {
        self.stage = Stage::Editing;
        match refusal.code {
            Code::StaleGate if !self.subjects.is_empty() => {
                self.subjects[0].stale = Some(Stale::Refused(refusal.message))
            }
            // It may have been applied, so a second Enter must not send it again.
            Code::Unconfirmed => {
                self.stage = Stage::Finished(vec![
                    Line::new(capitalise(&refusal.message), Tone::Warn),
                    Line::new(refusal.hint, Tone::Text),
                ]);
            }
            Code::InvalidAnswer | Code::InvalidParams => {
                for problem in &refusal.problems {
                    self.form
                        .show_error(VALUE, &problem.field, &problem.message);
                }
                self.error = Some(refusal);
            }
            _ => self.error = Some(refusal),
        }
    }

    fn bulk_report(&self, results: &[Result<Run>]) -> Vec<Line> {
        let refused = self.refused(results);
        let done = self.wording().past_tense;
        let applied = results.len() - refused.len();
        let heading = format!("{done} {applied} of {}. Refused:", results.len());
        let mut lines = vec![Line::new(heading, Tone::Strong)];
        for (subject, refusal) in refused {
            let line = Line::new("✗ ", Tone::Bad)
                .hang()
                .with(&subject.title, Tone::Text)
                .with(format!(": {refusal}"), Tone::Warn);
            lines.push(line);
        }
        lines
    }
}
