//! `holdpoint workflows`, `enable`, `disable` and `schema`.

use serde_json::json;

use super::actions::CommentArg;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::layout::{self, Facts};
use crate::cli::output;
use crate::model::{Branch, Code, MapStep, Refusal, Result, Switch, WorkflowInfo, text};
use crate::workflow::SCHEMA;

#[derive(clap::Args)]
pub struct SwitchArgs {
    name: String,
    #[command(flatten)]
    comment: CommentArg,
}

pub fn schema() -> Exit {
    output::raw(SCHEMA.as_bytes());
    Exit::Done
}

pub async fn list(context: &Context, name: Option<String>) -> Result<Exit> {
    let mut workflows = context.destination()?.workflows().await?;
    if let Some(name) = &name {
        let names: Vec<_> = workflows
            .iter()
            .map(|workflow| workflow.name.clone())
            .collect();
        workflows.retain(|workflow| workflow.name == *name);
        if workflows.is_empty() {
            let message = format!(
                "there is no workflow called `{name}`; {}",
                text::suggest(name, &names)
            );
            return Err(Refusal::new(
                Code::NotFound,
                message,
                "`holdpoint workflows` lists them.",
            ));
        }
    }
    if context.flags.json {
        output::json(&workflows);
    } else if name.is_some() {
        workflows.iter().for_each(show);
    } else if workflows.is_empty() {
        output::line("There is no workflow file in the project's root or under workflows/.");
    } else {
        let headings = ["WORKFLOW", "STATE", "FILE", "NEXT", "ABOUT"];
        layout::table(headings, workflows.iter().map(table_row));
    }
    Ok(Exit::Done)
}

fn table_row(workflow: &WorkflowInfo) -> [String; 5] {
    [
        workflow.name.clone(),
        workflow.state().into(),
        workflow.file.clone(),
        layout::time_cell(workflow.next_start()),
        workflow.description.clone().unwrap_or_default(),
    ]
}

fn show(workflow: &WorkflowInfo) {
    let mut facts = Facts::default();
    facts.add("workflow", format!("{} ({})", workflow.name, workflow.file));
    facts.add_optional("about", workflow.description.as_ref());
    match &workflow.disabled {
        Some(disabled) => facts.add("state", disabled.describe()),
        None => facts.add("state", workflow.state()),
    }
    for (label, problems) in [
        ("problem", &workflow.problems),
        ("warning", &workflow.warnings),
    ] {
        for problem in problems {
            facts.add(label, problem.with_position(&workflow.file));
        }
    }
    for trigger in &workflow.triggers {
        facts.add("trigger", &trigger.on);
    }
    facts.add_optional("params", workflow.params_schema.as_ref());
    facts.print();
    if !workflow.steps.is_empty() {
        output::line("");
        layout::table(
            ["STEP", "KIND", "LEADS TO"],
            workflow.steps.iter().map(step_row),
        );
    }
}

fn step_row(step: &MapStep) -> [String; 3] {
    let describe = |branch: &Branch| match branch.condition() {
        Some(condition) => format!("{condition}: {}", branch.to),
        None => branch.to.clone(),
    };
    let branches: Vec<_> = step.branches.iter().map(describe).collect();
    [step.id.clone(), step.kind.clone(), branches.join("; ")]
}

pub async fn switch(context: &Context, args: SwitchArgs, enabled: bool) -> Result<Exit> {
    context.check_writable()?;
    let name = args.name;
    let switch = Switch {
        workflow: name.clone(),
        enabled,
        comment: args.comment.text,
    };
    let outcome = switch.describe_outcome();
    context.destination()?.switch_workflow(switch).await?;
    if context.flags.json {
        output::json(&json!({"name": name, "enabled": enabled}));
    } else {
        output::line(&outcome);
    }
    Ok(Exit::Done)
}
