//! `holdpoint transcript`.

use tokio::sync::mpsc;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Batch, Chunk, ChunkKind, Result, text};

#[derive(clap::Args)]
pub struct Args {
    run: String,
    /// Keep printing until the run stops; with --json, one entry a line
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let (source, id) = sources.find_run(&args.run).await?;
    let mut printer = if !context.flags.json {
        Printer::Text { previous: None }
    } else if args.follow {
        Printer::JsonLines
    } else {
        Printer::JsonArray(Vec::new())
    };
    let (sender, mut receiver) = mpsc::channel::<Batch>(4);
    let read = source.transcript(&id, 0, args.follow, sender);
    let print = async {
        while let Some(batch) = receiver.recv().await {
            for chunk in batch.chunks {
                printer.add(chunk);
            }
        }
    };
    let (read, ()) = tokio::join!(read, print);
    read?;
    printer.finish();
    Ok(Exit::Done)
}

enum Printer {
    /// Prints each chunk as it comes, starting a new line for each passage.
    Text { previous: Option<Chunk> },
    /// Prints each chunk as it comes.
    JsonLines,
    /// Joins chunks into passages, and prints them only at the end. If the read fails, the error is
    /// then the only JSON on stdout.
    JsonArray(Vec<Chunk>),
}

impl Printer {
    fn add(&mut self, chunk: Chunk) {
        match self {
            Self::Text { previous } => {
                let opening = match previous {
                    Some(previous) if same_passage(previous, &chunk) => String::new(),
                    _ if chunk.kind == ChunkKind::Text => "\n".into(),
                    _ => format!("\n[{}] ", chunk.kind),
                };
                output::raw(format!("{opening}{}", text::clean(&chunk.text)).as_bytes());
                *previous = Some(chunk);
            }
            Self::JsonLines => output::json(&chunk),
            Self::JsonArray(passages) => match passages.last_mut() {
                Some(passage) if same_passage(passage, &chunk) => {
                    passage.seq = chunk.seq;
                    passage.text.push_str(&chunk.text);
                }
                _ => passages.push(chunk),
            },
        }
    }

    fn finish(self) {
        match self {
            Self::Text { previous: Some(_) } => output::line(""),
            Self::Text { previous: None } => {
                output::note("No agent has said anything in this run.")
            }
            Self::JsonLines => {}
            Self::JsonArray(passages) => output::json(&passages),
        }
    }
}

fn same_passage(a: &Chunk, b: &Chunk) -> bool {
    a.block == b.block && a.kind == b.kind
}
