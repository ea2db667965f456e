//! What a run's templates can see: its params, its steps' results and its gates' decisions.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::secrets::Secrets;
use crate::model::{Code, Refusal, RunRecord, ValueKey, limits};
use crate::workflow::{Scope, Workflow};

pub struct Values {
    pub(super) scope: Scope,
    scratch: PathBuf,
    /// It only grows, since a step's output may still hold an answer that has been removed.
    secrets: Secrets,
}

/// For inputs that expand no template, such as starting and cancelling.
impl Default for Values {
    fn default() -> Self {
        let scope = Scope {
            values: Value::Null,
            literal: true,
        };
        Self {
            scope,
            scratch: PathBuf::new(),
            secrets: Secrets::default(),
        }
    }
}

impl Values {
    /// `stored` holds each step's and gate's latest result, under the two words of its
    /// [`ValueKey::path`].
    pub fn new(
        workflow: &Workflow,
        run: &RunRecord,
        scratch: PathBuf,
        params: Value,
        stored: Vec<(String, String, Value)>,
    ) -> Self {
        let about_run = json!({
            "id": run.id,
            "run_id": run.id,
            "workflow": run.workflow,
            "dir": scratch.to_string_lossy(),
            "attempt": run.attempt,
            "started_by": run.started_by,
            "parent_job_id": run.parent,
            "correlation_id": run.correlation_id,
            "error": run.error,
        });
        let mut all = json!({"steps": {}, "gates": {}, "critique": run.critique, "run": about_run});
        all["params"] = params;
        for (group, name, value) in stored {
            all[group][name] = value;
        }
        let scope = Scope {
            values: all,
            literal: workflow.literal,
        };
        let mut values = Self {
            scope,
            scratch,
            secrets: Secrets::default(),
        };
        values.name_approved_copies(run);
        values.note_secrets(workflow);
        values
    }

    pub(super) fn set(&mut self, key: &ValueKey, value: Option<Value>) {
        let (group, name) = key.path();
        let group = &mut self.scope.values[group];
        if let Some(value) = value {
            group[name] = value;
        } else if let Some(group) = group.as_object_mut() {
            group.shift_remove(name);
        }
    }

    /// Brings `run.error` up to date.
    pub(super) fn set_error(&mut self, run: &RunRecord) {
        self.scope.values["run"]["error"] = run.error.clone().into();
    }

    /// Brings `gates.ID.artifacts` up to date. Only an approval that still stands has them.
    pub(super) fn name_approved_copies(&mut self, run: &RunRecord) {
        let Some(gates) = self.scope.values["gates"].as_object_mut() else {
            return;
        };
        for gate in gates.values_mut().filter_map(Value::as_object_mut) {
            gate.shift_remove("artifacts");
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
            self.scope.values["gates"][&approval.step]["artifacts"] =
                Value::Object(paths.collect());
        }
    }

    /// Expands the templates in a value, within the limits. `what` names the value in an error.
    pub(super) fn expand(&self, template: &Value, what: &str) -> Result<Value, String> {
        let value = self.scope.expand_value(template)?;
        check_size(what, &value)?;
        Ok(value)
    }

    /// Remembers the secrets in the params and in the answers so far.
    pub(super) fn note_secrets(&mut self, workflow: &Workflow) {
        self.secrets.add_all(workflow, &self.scope.values);
    }

    /// The value as the trace may show it, with the run's secrets hidden.
    pub(super) fn masked(&self, value: &Value) -> Value {
        self.secrets.mask(value)
    }
}

pub fn check_size(what: &str, value: &Value) -> Result<(), String> {
    limits::check_value(what, value).map_err(|refusal| as_run_error(&refusal))
}

/// A refusal as text for a run's `error`, which has no field for a code that scripts look for.
pub fn as_run_error(refusal: &Refusal) -> String {
    match refusal.code {
        Code::TooLarge | Code::StoreError => format!("{}: {}", refusal.code, refusal.message),
        _ => refusal.message.clone(),
    }
}
