//! What a command prints once it has started or changed a run.

use serde_json::Value;

use crate::cli::context::Context;
use crate::cli::{output, show};
use crate::model::{Run, schema};
use crate::source::{Source, wait_until};

/// Waits for the run to stop, unless `--detach` was given. Then prints it and returns it.
pub async fn follow_and_print(context: &Context, source: &dyn Source, mut run: Run) -> Run {
    if !context.flags.detach {
        match wait_until(source, run.clone(), Run::stopped).await {
            Ok(stopped) => run = stopped,
            // The change was applied, so losing sight of the run must not look like a refusal.
            Err(refusal) => output::note(&format!(
                "warning: that was recorded, but the run could not be followed: {refusal}"
            )),
        }
    }
    print(context, &run);
    run
}

pub fn print(context: &Context, run: &Run) {
    if context.flags.json {
        output::json(run);
    } else {
        show::run(run, &[], None);
    }
}

pub fn warn_about_new_run(run: &Run) {
    for warning in &run.warnings {
        output::warn(warning);
    }
    warn_about_formats(run.params_schema.as_ref(), &run.params);
}

/// Warns of each value that does not fit its `format`. The console's form refuses such a value, but
/// scripts may rely on its being accepted.
pub fn warn_about_formats(schema: Option<&Value>, value: &Value) {
    let Some(schema) = schema else {
        return;
    };
    for problem in schema::format_problems(schema, value) {
        output::warn(&schema::describe(&problem));
    }
}
