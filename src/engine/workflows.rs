//! Describes the project's workflows, and enables or disables them.

use std::path::Path;

use super::handle::Engine;
use crate::model::{
    Code, Disabled, Event, LoggedEvent, Problem, Refusal, Result, Switch, Who, WorkflowInfo,
    limits, permissions,
};
use crate::store::Tx;
use crate::workflow::{Step, Workflow};

impl Engine {
    /// Sorted by name. Each file is read and checked as it is now.
    pub fn workflows(&self) -> Result<Vec<WorkflowInfo>> {
        let catalog = self.catalog()?;
        let triggers = self.triggers_in(&catalog)?;
        let mut workflows = Vec::new();
        for (name, file) in catalog.entries() {
            let mut info = self.read_info(file)?;
            // Two files with one name cannot be started by that name.
            info.problems.extend(
                catalog
                    .file(name)
                    .err()
                    .map(|refusal| Problem::new("/name", refusal.message)),
            );
            let disabled = self.store.read(|tx| tx.disabled(name))?;
            let own_triggers = triggers.iter().filter(|trigger| trigger.workflow == name);
            workflows.push(WorkflowInfo {
                name: name.into(),
                file: file.display().to_string(),
                triggers: own_triggers.cloned().collect(),
                enabled: disabled.is_none(),
                disabled,
                ..info
            });
        }
        workflows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(workflows)
    }

    /// What the file itself says.
    fn read_info(&self, file: &Path) -> Result<WorkflowInfo> {
        let mut report = match self.check(&self.store.project().join(file)) {
            Ok(report) => report,
            Err(refusal) => {
                let problems = vec![Problem::new("", refusal.message)];
                return Ok(WorkflowInfo {
                    problems,
                    ..WorkflowInfo::default()
                });
            }
        };
        let mut problems = report
            .refusal(file)
            .map(|refusal| refusal.problems)
            .unwrap_or_default();
        if !report.can_run() {
            report.workflow = Workflow::default();
        }
        let workflow = report.workflow;
        let called = self
            .store
            .read(|tx| Ok(check_callees_enabled(tx, &workflow)))?;
        problems.extend(
            called
                .err()
                .map(|refusal| Problem::new("/steps", refusal.message)),
        );
        Ok(WorkflowInfo {
            problems,
            steps: workflow.map(),
            supersedes: workflow.supersedes(),
            params_schema: workflow.params,
            description: report.description,
            warnings: report.warnings,
            ..WorkflowInfo::default()
        })
    }

    /// Records nothing if the workflow is already as it is asked to be.
    pub fn switch_workflow(&self, who: &Who, switch: Switch) -> Result<()> {
        permissions::check_person(who)?;
        limits::check_comment(switch.comment.as_deref())?;
        let Switch {
            workflow,
            enabled,
            comment,
        } = switch;
        // A workflow whose file has gone can still be enabled.
        if self.store.read(|tx| tx.disabled(&workflow))?.is_none()
            && let Err(refusal) = self.catalog()?.file(&workflow)
            && refusal.code == Code::NotFound
        {
            return Err(refusal);
        }
        self.store.write(|tx| {
            if tx.disabled(&workflow)?.is_none() == enabled {
                return Ok(());
            }
            let disabled = Disabled {
                by: who.name.clone(),
                at: tx.now,
                comment: comment.clone(),
            };
            tx.set_disabled(&workflow, (!enabled).then_some(&disabled))?;
            tx.drop_queued_deliveries_to(&workflow)?;
            let event = Event::Switched {
                workflow,
                enabled,
                comment,
            };
            tx.insert_event(None, &LoggedEvent::without_run(who, event, tx.now))?;
            Ok(())
        })
    }
}

/// Refuses a workflow that is disabled, or that calls one which is.
pub fn check_enabled(tx: &Tx, workflow: &Workflow) -> Result<()> {
    check_name_enabled(tx, &workflow.name)?;
    check_callees_enabled(tx, workflow)
}

fn check_callees_enabled(tx: &Tx, workflow: &Workflow) -> Result<()> {
    let mut callees = workflow.steps.iter().filter_map(Step::callee);
    callees.try_for_each(|callee| check_name_enabled(tx, &callee.name))
}

fn check_name_enabled(tx: &Tx, name: &str) -> Result<()> {
    let Some(disabled) = tx.disabled(name)? else {
        return Ok(());
    };
    let message = format!("the workflow {name} was {}", disabled.describe());
    let hint = format!("Nothing was started. `holdpoint enable {name}` lets it start again.");
    Err(Refusal::new(Code::NotAllowed, message, hint))
}
