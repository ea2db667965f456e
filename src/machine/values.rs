//! What a run's templates can see: its params, its steps' results and its gates' decisions.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::secrets::Secrets;
use crate::model::{Code, LazyValue, Refusal, RunRecord, ValueKey, limits};
use crate::workflow::{Kept, Scope, Workflow, split_id};

/// Its default suits inputs that expand no template, such as starting and cancelling.
#[derive(Default)]
pub struct Values {
    /// What the step that the run is at can see. A called workflow sees only its own values.
    pub(super) scope: Scope,
    /// The id of the call that `scope` is for. It is empty for the run's own steps.
    call: String,
    /// The scopes of the other calls, and perhaps the run's own, by the same ids.
    others: HashMap<String, Scope>,
    pub(super) kept: Kept,
    scratch: PathBuf,
    /// The step ids of the gates that have `artifacts` in their scopes.
    gates_with_copies: Vec<String>,
    /// It only grows, since a step's output may still hold an answer that has been removed.
    secrets: Secrets,
}

impl Values {
    /// `stored` holds the run's other values, each under the two words of its [`ValueKey::path`].
    pub fn new(
        workflow: &Workflow,
        run: &RunRecord,
        scratch: PathBuf,
        params: LazyValue,
        stored: Vec<(String, String, LazyValue)>,
    ) -> Self {
        let mut values = Self {
            scope: new_scope(workflow.literal),
            scratch,
            ..Self::default()
        };
        values.scope.set("params", params);
        for (group, name, value) in stored {
            values.put(&group, &name, Some(value));
        }
        values.look_from(workflow, run);
        values.describe_run(run);
        values.name_approved_copies(run);
        values.note_secrets(workflow);
        values
    }

    pub(super) fn set(&mut self, key: &ValueKey, value: Option<&Value>) {
        let (group, name) = key.path();
        self.put(group, name, value.map(LazyValue::as_text));
        self.scope.limit_memory();
    }

    fn put(&mut self, group: &str, id: &str, value: Option<LazyValue>) {
        if (group, id) == ValueKey::Environment.path() {
            self.kept = Kept::deserialize(&*value.unwrap_or_default()).unwrap_or_default();
        } else if group == ValueKey::CALLS {
            self.scope_mut(id).set("params", value.unwrap_or_default());
        } else {
            let (call, name) = split_id(id);
            self.scope_mut(call).set_member(group, name, value);
        }
    }

    fn scope_mut(&mut self, call: &str) -> &mut Scope {
        if call == self.call {
            return &mut self.scope;
        }
        self.others
            .entry(call.into())
            .or_insert_with(|| new_scope(false))
    }

    /// Makes `scope` that of the step which the run is now at.
    pub(super) fn look_from(&mut self, workflow: &Workflow, run: &RunRecord) {
        let (call, _) = split_id(&run.step);
        if call == self.call {
            return;
        }
        let entered = self
            .others
            .remove(call)
            .unwrap_or_else(|| new_scope(workflow.literal));
        let mut left = std::mem::replace(&mut self.scope, entered);
        left.forget_parsed();
        self.others
            .insert(std::mem::replace(&mut self.call, call.into()), left);
        self.describe_run(run);
    }

    pub(super) fn has_called(&self, call: &str) -> bool {
        self.others.contains_key(call)
    }

    /// `step` must be the one that the run is at.
    pub(super) fn has_result(&self, step: &str) -> bool {
        self.scope.has_member("steps", split_id(step).1)
    }

    /// Brings the variables `run` and `critique` up to date.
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
        self.scope.set("critique", json!(run.critique).into());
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
        let (call, name) = split_id(step);
        let scope = self.scope_mut(call);
        let gate = scope.get(&["gates", name]).and_then(Value::as_object);
        let mut gate = gate.cloned().unwrap_or_default();
        match paths {
            Some(paths) => gate.insert("artifacts".into(), paths),
            None => gate.shift_remove("artifacts"),
        };
        scope.set_member("gates", name, Some(Value::Object(gate).into()));
    }

    /// Expands the templates in a value, within the limits. `what` names the value in an error.
    pub(super) fn expand(&self, template: &Value, what: &str) -> Result<Value, String> {
        let value = self.scope.expand_value(template)?;
        check_size(what, &value)?;
        Ok(value)
    }

    /// Remembers the secrets in the params and in the answers so far.
    pub(super) fn note_secrets(&mut self, workflow: &Workflow) {
        let scope_of = |call: &str| {
            if call == self.call {
                Some(&self.scope)
            } else {
                self.others.get(call)
            }
        };
        self.secrets.add_all(workflow, scope_of);
    }

    /// The value as the trace may show it, with the run's secrets hidden.
    pub fn masked(&self, value: &Value) -> Value {
        self.secrets.mask(value)
    }
}

fn new_scope(literal: bool) -> Scope {
    let mut scope = Scope::new(Value::Null, literal);
    scope.add_group("steps");
    scope.add_group("gates");
    scope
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
