//! `holdpoint hook`: what an assistant runs, and the commands that set that up.

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::hook_setup;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::flags::GlobalFlags;
use crate::cli::output;
use crate::diagnostics;
use crate::hook::{self, Answer, Assistant, LastCall, Settings};
use crate::model::{Code, Refusal, Result, time};
use clap::Subcommand;
use clap::error::ContextKind;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Answer one of Claude Code's hook events, read from stdin
    Claude(CallArgs),
    /// Answer one of Codex's hook events
    Codex(CallArgs),
    /// Answer one of Gemini CLI's hook events
    Gemini(CallArgs),
    #[command(flatten)]
    Setup(hook_setup::Command),
}

#[derive(clap::Args)]
pub struct CallArgs {
    /// A role that must approve; repeatable
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Leave the request to the assistant's own prompt after this long
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration, default_value = "23h55m")]
    timeout: Duration,
}

pub fn run(flags: GlobalFlags, command: Command) -> Result<Exit> {
    let (assistant, args) = match command {
        Command::Claude(args) => (Assistant::Claude, args),
        Command::Codex(args) => (Assistant::Codex, args),
        Command::Gemini(args) => (Assistant::Gemini, args),
        Command::Setup(command) => return hook_setup::run(&Context::new(flags)?, command),
    };
    let settings = Settings {
        assistant,
        roles: args.roles,
        timeout: args.timeout,
    };
    LastCall::note(assistant);
    // To an assistant, any status but 0 may mean "deny" or "try again", and so may a panic's.
    let answer = catch_unwind(AssertUnwindSafe(|| answer(flags, &settings)));
    let answer = answer
        .unwrap_or(Ok(Answer::OwnPrompt))
        .unwrap_or_else(|refusal| {
            output::error(&refusal);
            LastCall::note_fault(assistant, &refusal);
            Answer::OwnPrompt
        });
    reply(assistant, answer);
    Ok(Exit::Done)
}

fn answer(flags: GlobalFlags, settings: &Settings) -> Result<Answer> {
    diagnostics::to_stderr_if_asked()?;
    let connect = || {
        let context = Context::new(flags)?.for_assistant(settings.assistant.word());
        context.check_writable()?;
        context.home_of_requests()
    };
    // One thread starts sooner than several, and wakes more cheaply.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(8 << 20)
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Refusal::io("start threads", &error))?;
    let answer = runtime.block_on(hook::handle(settings, std::io::stdin(), connect));
    // A write that waits for a locked store must not keep the assistant waiting.
    runtime.shutdown_background();
    answer
}

fn reply(assistant: Assistant, answer: Answer) {
    if let Some(reply) = assistant.reply(answer) {
        output::json_unless_gone(&reply);
    }
}

/// Whether a command line that cannot be parsed was meant for an assistant to run.
pub fn is_call(program: &clap::Command, words: &[OsString], usage: &clap::Error) -> bool {
    let first_command_of = |parent: &clap::Command| {
        let mut words = words.iter().skip(1);
        words.find_map(|word| parent.find_subcommand(word).cloned())
    };
    let Some(hook) = first_command_of(program).filter(|command| command.get_name() == "hook")
    else {
        return false;
    };
    let guess = usage
        .get(ContextKind::SuggestedSubcommand)
        .map(ToString::to_string);
    let meant = guess.or_else(|| Some(first_command_of(&hook)?.get_name().into()));
    let meant = meant.unwrap_or_default();
    !meant.split(", ").any(hook_setup::Command::has_subcommand)
}

/// Wrong usage exits 2 elsewhere, which an assistant would take for a denial.
pub fn abstain(words: &[OsString], usage: &clap::Error) {
    let usage = usage.to_string();
    output::note(&usage);
    let Some(assistant) = words.iter().find_map(|word| word.to_str()?.parse().ok()) else {
        return;
    };
    let message = usage.lines().next().unwrap_or_default();
    let hint = format!("`holdpoint hook install {assistant}` writes the right command.");
    LastCall::note(assistant);
    LastCall::note_fault(assistant, &Refusal::new(Code::InvalidConfig, message, hint));
    reply(assistant, Answer::OwnPrompt);
}
