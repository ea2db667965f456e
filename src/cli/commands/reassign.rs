//! `holdpoint reassign`.

use std::collections::HashSet;

use super::{report, runs};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Action, Code, Result, Run, RunId, RunStatus, Verb, text};
use crate::source::{RunQuery, Source};

pub async fn one(
    context: &Context,
    source: &dyn Source,
    run: RunId,
    comment: Option<String>,
) -> Result<Exit> {
    let before = source.brief_run(&run).await?;
    let after = source.act(Action::Reassign { run, comment }).await?;
    let unchanged = || format!("Run {} already has these roles.", after.run_id);
    output::note(&describe_change(&before, &after).unwrap_or_else(unchanged));
    report::print(context, &after);
    Ok(Exit::Done)
}

pub async fn all(context: &Context, comment: Option<String>) -> Result<Exit> {
    let source = context.destination()?;
    let mut changed = Vec::new();
    let mut done = HashSet::new();
    // Running runs come first and last, so that one which stops or starts meanwhile is not missed.
    for status in [
        RunStatus::Running,
        RunStatus::Waiting,
        RunStatus::Failed,
        RunStatus::Running,
    ] {
        let query = RunQuery {
            status: Some(status),
            brief: true,
            ..RunQuery::default()
        };
        for before in runs::newest(source.as_ref(), query, usize::MAX).await? {
            let is_listed = before.actions.has(Verb::Reassign)
                || before.actions.why_not(Verb::Reassign).is_some();
            if !is_listed || !done.insert(before.run_id.clone()) {
                continue;
            }
            let action = Action::Reassign {
                run: before.run_id.clone(),
                comment: comment.clone(),
            };
            match source.act(action).await {
                Ok(after) => {
                    if let Some(change) = describe_change(&before, &after) {
                        output::note(&change);
                        after
                            .gate
                            .iter()
                            .flat_map(|gate| &gate.notes)
                            .for_each(|note| output::note(&format!("  {note}")));
                        changed.push(after);
                    }
                }
                // It has ended meanwhile.
                Err(refusal) if refusal.code == Code::NotOffered => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }

    if context.flags.json {
        output::json(&changed);
    } else {
        output::line(&format!(
            "Reassigned {} on {}.",
            text::count(changed.len(), "run"),
            source.name()
        ));
    }
    Ok(Exit::Done)
}

/// `None` if there was nothing to change.
fn describe_change(before: &Run, after: &Run) -> Option<String> {
    let id = &after.run_id;
    if after.status == RunStatus::Running {
        return Some(format!(
            "Run {id} takes any new roles before its next gate opens."
        ));
    }
    let voters = |run: &Run| {
        run.gate
            .iter()
            .flat_map(|gate| gate.distinct_approvers.clone())
            .collect::<Vec<_>>()
    };
    let mut voided = voters(before);
    voided.retain(|name| !voters(after).contains(name));
    if !voided.is_empty() {
        return Some(format!(
            "Run {id} has the new roles, and the vote of {} no longer counts.",
            text::list(&voided, "and")
        ));
    }
    (after.trace_count > before.trace_count).then(|| format!("Run {id} has the new roles."))
}
