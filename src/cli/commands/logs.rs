//! `holdpoint logs`.

use std::convert::Infallible;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Code, LogChunk, Refusal, Result, RunId, is_inside_call, text};
use crate::source::{Source, wait_until};

#[derive(clap::Args)]
pub struct Args {
    run: String,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Only this step's, or those of the workflow that it calls
    #[arg(long, value_name = "ID")]
    step: Option<String>,
}

struct Printer<'a> {
    source: &'a dyn Source,
    run: RunId,
    only_step: Option<String>,
    as_json: bool,
    /// The `seq` of the last chunk that was read.
    after: u64,
    /// The last chunk that was printed.
    previous: Option<LogChunk>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let (source, run) = sources.find_run(&args.run).await?;
    if let Some(step) = &args.step {
        check_step(source, &run, step).await?;
    }
    let mut printer = Printer {
        source,
        run,
        only_step: args.step,
        as_json: context.flags.json,
        after: 0,
        previous: None,
    };
    if args.follow {
        let run = source.brief_run(&printer.run).await?;
        tokio::select! {
            ended = wait_until(source, run, |run| run.status.finished()) => drop(ended?),
            Err(refusal) = printer.follow() => return Err(refusal),
        }
    }
    printer.print_new().await?;
    if printer.previous.is_none() {
        output::note("Nothing has been logged. A step's log is what it writes to stderr.");
    }
    printer.end_line();
    Ok(Exit::Done)
}

async fn check_step(source: &dyn Source, run: &RunId, step: &str) -> Result<()> {
    let ids: Vec<_> = source
        .map(run)
        .await?
        .into_iter()
        .map(|step| step.id)
        .collect();
    if ids.iter().any(|id| id == step) {
        return Ok(());
    }
    let message = format!(
        "this run has no step `{step}`; {}",
        text::suggest(step, &ids)
    );
    Err(Refusal::new(
        Code::NotFound,
        message,
        "Leave out --step to see every step's log.",
    ))
}

impl Printer<'_> {
    async fn follow(&mut self) -> Result<Infallible> {
        let mut cursor = None;
        loop {
            cursor = Some(self.source.changes(cursor.as_deref()).await?.cursor);
            self.print_new().await?;
        }
    }

    async fn print_new(&mut self) -> Result<()> {
        loop {
            let page = self.source.logs(&self.run, self.after).await?;
            let Some(last) = page.last() else {
                return Ok(());
            };
            self.after = last.seq;
            for chunk in page {
                self.print(chunk);
            }
        }
    }

    fn print(&mut self, chunk: LogChunk) {
        if let Some(only) = &self.only_step
            && chunk.step != *only
            && !is_inside_call(&chunk.step, only)
        {
            return;
        }
        if self.as_json {
            output::json(&chunk);
        } else {
            let previous_entry = self.previous.as_ref().map(|previous| previous.entry);
            if previous_entry != Some(chunk.entry) {
                self.begin_step(&chunk.step);
            }
            let plain = text::without_styles(&chunk.text)
                .replace("\r\n", "\n")
                .replace('\r', "\n");
            output::raw(text::clean(&plain).as_bytes());
        }
        self.previous = Some(chunk);
    }

    fn begin_step(&self, step: &str) {
        self.end_line();
        if self.only_step.as_deref() == Some(step) {
            return;
        }
        let again = match &self.previous {
            Some(previous) if previous.step == step => ", again",
            _ => "",
        };
        output::line(&format!("== {step}{again} =="));
    }

    fn end_line(&self) {
        let is_open = |previous: &LogChunk| !previous.text.ends_with(['\n', '\r']);
        if !self.as_json && self.previous.as_ref().is_some_and(is_open) {
            output::line("");
        }
    }
}
