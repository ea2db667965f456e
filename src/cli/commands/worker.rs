//! `holdpoint worker`.

use std::num::NonZeroUsize;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::model::{Code, Refusal, Result};

#[derive(clap::Args)]
pub struct Args {
    /// How many steps and agents it runs at once
    #[arg(long, value_name = "N", default_value = "16")]
    steps: NonZeroUsize,
}

#[cfg(feature = "temporal-sdk")]
pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    use crate::cli::output;
    use crate::config::SourceKind;
    use crate::worker::{self, Site};

    context.check_writable()?;
    let spec = context
        .spec_of_destination()?
        .filter(|spec| spec.kind == SourceKind::Temporal);
    let Some(spec) = spec else {
        let hint = "Name one, as in `holdpoint --source temporal=grpc://HOST:7233 worker`.";
        return Err(Refusal::new(
            Code::InvalidConfig,
            "a worker takes its work from one Temporal source",
            hint,
        ));
    };
    // This checks its options.
    context.destination()?;
    let ready = |site: &Site| {
        let (queue, shared) = (&site.queue, site.shared.to_string());
        let project = site.project.store.project().display();
        if context.flags.json {
            output::json(
                &serde_json::json!({"source": spec.name, "task_queue": queue, "shared": shared}),
            );
        } else {
            output::line(&format!(
                "Working in {project}, for task queue {queue} of {}, with the shared store {shared}",
                spec.name
            ));
        }
        if site.shared.is_in_project() {
            output::note(
                "Only this folder has that store. For other machines, give the source `shared=FOLDER` or `shared=s3://BUCKET`.",
            );
        }
    };
    let site = Site::new(&spec, &context.who, &context.local.engine)?;
    worker::serve(site, args.steps, output::note, ready).await?;
    Ok(Exit::Done)
}

#[cfg(not(feature = "temporal-sdk"))]
pub async fn run(_: &Context, _: Args) -> Result<Exit> {
    Err(needs_sdk())
}

#[cfg(not(feature = "temporal-sdk"))]
pub fn needs_sdk() -> Refusal {
    let hint = format!("{}.", crate::outside::temporal::INSTALL_WITH_SDK);
    Refusal::new(
        Code::NotOffered,
        "this build of holdpoint cannot run workflow files on Temporal",
        hint,
    )
}
