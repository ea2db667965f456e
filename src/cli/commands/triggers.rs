//! `holdpoint triggers`.

use serde_json::{Value, json};

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{layout, output, tables};
use crate::model::{Result, Trigger};

struct SourcedTrigger<'a> {
    source: &'a str,
    trigger: &'a Trigger,
}

pub async fn run(context: &Context) -> Result<Exit> {
    let sources = context.sources()?;
    let mut replies = sources.ask_all(|source| source.triggers()).await;
    if replies.answers.is_empty()
        && let Some(refusal) = replies.failures.pop()
    {
        return Err(refusal);
    }
    let mut all = Vec::new();
    for (source, triggers) in &replies.answers {
        let source = source.name();
        all.extend(
            triggers
                .iter()
                .map(|trigger| SourcedTrigger { source, trigger }),
        );
    }

    if context.flags.json {
        let all: Vec<_> = all.iter().map(SourcedTrigger::to_json).collect();
        output::json(&all);
    } else if all.is_empty() {
        output::line("No workflow declares a trigger.");
    } else {
        let headings = ["SOURCE", "WORKFLOW", "ON", "NEXT", "LAST", "LAST RUN"];
        let rows = all.iter().map(|one| one.table_row(sources.has_several()));
        layout::table(headings, rows);
    }
    Ok(Exit::after_reporting(&replies.failures))
}

impl SourcedTrigger<'_> {
    fn to_json(&self) -> Value {
        let mut json = json!(self.trigger);
        json["source"] = self.source.into();
        json
    }

    fn table_row(&self, with_source: bool) -> [String; 6] {
        let trigger = self.trigger;
        [
            tables::source_cell(self.source, with_source),
            trigger.workflow.clone(),
            trigger.on.clone(),
            layout::time_cell(trigger.next),
            layout::time_cell(trigger.last),
            trigger.last_run.clone().unwrap_or_default().0,
        ]
    }
}
