//! What a run's templates can see: its params, its steps' results and its gates' decisions.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::secrets::Secrets;
use crate::model::{Code, LazyValue, Refusal, RunRecord, ValueKey, limits};
use crate::workflow::{Scope, Workflow};

/// Its default suits inputs that expand no template, such as starting and cancelling.
#[derive(Default)]
pub struct Values {
    pub(super) scope: Scope,
    scratch: PathBuf,
    /// The step ids of the gates that have `artifacts` in the scope.
    gates_with_copies: Vec<String>,
    /// It only grows, since a step's output may still hold an answer that has been removed.
    secrets: Secrets,
}

impl Values {
    /// `stored` holds steps' and gates' latest results, each under the two words of its
    /// [`ValueKey::path`].
    pub fn new(
        workflow: &Workflow,
        run: &RunRecord,
        scratch: PathBuf,
        params: LazyValue,
        stored: Vec<(String, String, LazyValue)>,
    ) -> Self {
        let mut scope = Scope::new(json!({"critique": run.critique}), workflow.literal);
        scope.add_group("steps");
        scope.add_group("gates");
        for (group, name, value) in stored {
            scope.set_member(&group, &name, Some(value));
        }
        let mut values = Self {
            scope,
            scratch,
            ..Self::default()
        };
        values.describe_run(run);
        values.scope.set("params", params);
        values.name_approved_copies(run);
        values.note_secrets(workflow);
        values
    }

    pub(super) fn set(&mut self, key: &ValueKey, value: Option<&Value>) {
        let (group, name) = key.path();
        let value = value.map(LazyValue::as_text);
        self.scope.set_member(group, name, value);
        self.scope.limit_memory();
    }

    /// Brings the variable `run` up to date.
    pub(super) fn describe_run(&mut self, run: &RunRecord) {
        let about_run = json!({
            "id": run.id,
            "run_id": run.id,
            "workflow": run.workflow,
            "dir": self.scratch.to_string_lossy(),
            "attempt": run.attempt,
            "started_by": run.started_by,
            "parent_job_id": run.parent,
            "correlation_id": run.correlation_id,
            "error": run.error,
        });
        self.scope.set("run", about_run.into());
    }

    /// Brings `gates.ID.artifacts` up to date. Only an approval that still stands has them.
    pub(super) fn name_approved_copies(&mut self, run: &RunRecord) {
        for step in std::mem::take(&mut self.gates_with_copies) {
            self.set_copies(&step, None);
        }
        for approval in &run.approvals {
            if approval.artifacts.is_empty() || approval.is_void() {
                continue;
            }
            let paths = approval.artifacts.iter().map(|pin| {
                let name = run.shown_path(&pin.path).to_owned();
                let path = pin.approved_path(&self.scratch);
                (name, Value::from(path.to_string_lossy()))
            });
            self.set_copies(&approval.step, Some(Value::Object(paths.collect())));
            self.gates_with_copies.push(approval.step.clone());
        }
    }

    fn set_copies(&mut self, step: &str, paths: Option<Value>) {
        let gate = self.scope.get(&["gates", step]).and_then(Value::as_object);
        let mut gate = gate.cloned().unwrap_or_default();
        match paths {
            Some(paths) => gate.insert("artifacts".into(), paths),
            None => gate.shift_remove("artifacts"),
        };
        let gate = Value::Object(gate).into();
        self.scope.set_member("gates", step, Some(gate));
    }

    /// Expands the templates in a value, within the limits. `what` names the value in an error.
    pub(super) fn expand(&self, template: &Value, what: &str) -> Result<Value, String> {
        let value = self.scope.expand_value(template)?;
        check_size(what, &value)?;
        Ok(value)
    }

    /// Remembers the secrets in the params and in the answers so far.
    pub(super) fn note_secrets(&mut self, workflow: &Workflow) {
        self.secrets.add_all(workflow, &self.scope);
    }

    /// The value as the trace may show it, with the run's secrets hidden.
    pub(super) fn masked(&self, value: &Value) -> Value {
        self.secrets.mask(value)
    }
}

pub fn check_size(what: &str, value: &Value) -> Result<(), String> {
    limits::check_value(what, value).map_err(|refusal| as_run_error(&refusal))
}

/// For texts that are expanded one after another, and that come to `bytes` so far.
pub fn check_total(what: &str, bytes: usize) -> Result<(), String> {
    if bytes > limits::VALUE_BYTES {
        return Err(as_run_error(&limits::too_large(what, "4 MiB")));
    }
    Ok(())
}

/// A refusal as text for a run's `error`, which has no field for a code that scripts look for.
pub fn as_run_error(refusal: &Refusal) -> String {
    match refusal.code {
        Code::TooLarge | Code::StoreError => format!("{}: {}", refusal.code, refusal.message),
        _ => refusal.message.clone(),
    }
}
