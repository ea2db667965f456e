//! `holdpoint artifact`: the exact bytes to a file or pipe, or cleaned text to a terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Code, Refusal, Result, text};
use crate::source::{Content, Sources};

const PIECE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "REF")]
    reference: String,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let content = find(&sources, &args.reference).await?;
    print(content).map_err(|error| Refusal::io("read the artifact", &error))?;
    Ok(Exit::Done)
}

/// The artifact, from the first source that has it.
async fn find(sources: &Sources, reference: &str) -> Result<Content> {
    let mut failure = Refusal::no_artifact(reference);
    for source in &sources.0 {
        let refusal = match source.artifact(reference).await {
            Ok(content) => return Ok(content),
            Err(refusal) => refusal,
        };
        // Among several sources, it is no news that one of them does not have it.
        let is_absent = matches!(refusal.code, Code::NotFound | Code::NotOffered);
        if !is_absent || !sources.has_several() {
            failure = refusal;
        }
    }
    Err(failure)
}

fn print(content: Content) -> io::Result<()> {
    let mut reader: Box<dyn Read> = match content {
        Content::File(path) => Box::new(File::open(path)?),
        Content::Bytes(bytes) => Box::new(io::Cursor::new(bytes)),
    };
    let mut bytes = Vec::new();
    if io::stdout().is_terminal() {
        reader.read_to_end(&mut bytes)?;
        output::raw(text::readable(&String::from_utf8_lossy(&bytes)).as_bytes());
        return Ok(());
    }
    while reader.by_ref().take(PIECE_BYTES).read_to_end(&mut bytes)? > 0 {
        output::raw(&bytes);
        bytes.clear();
    }
    Ok(())
}
