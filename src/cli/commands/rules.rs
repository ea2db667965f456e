//! `holdpoint rules`: standing answers to assistants' permission requests.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::listing;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{layout, output, tables};
use crate::model::{Code, Refusal, Result, Rule, RuleAnswer, RuleTerms, Time, time};
use crate::source::{Source, Sources};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a rule, in the store that hooks use unless --store or --source names another
    Add(AddArgs),
    /// List the rules that have not expired
    List,
    /// Remove a rule
    Remove { id: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("answer").required(true))]
pub struct AddArgs {
    /// Allow commands with these leading words, such as 'cargo test'; leave them out with --tool
    #[arg(long, group = "answer", value_name = "PATTERN")]
    allow: Option<Option<String>>,
    /// Deny them; a denial wins over any rule that allows
    #[arg(long, group = "answer", value_name = "PATTERN")]
    deny: Option<Option<String>>,
    /// Only calls of this tool, such as Edit or mcp__docs__search
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only in this folder and those below it
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Only in this conversation, which is a request's correlation id
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// When it ends: `today`, a duration such as 8h, or a time with its zone
    #[arg(long, value_name = "WHEN", value_parser = parse_end)]
    expires: Option<Time>,
    /// Why; the model hears this when the rule denies
    #[arg(long, short = 'm', value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
}

#[derive(Serialize)]
struct SourcedRule<'a> {
    #[serde(flatten)]
    rule: &'a Rule,
    source: &'a str,
}

fn parse_end(text: &str) -> Result<Time, String> {
    if text.trim().eq_ignore_ascii_case("today") {
        return Ok(Time::now().end_of_day(&TimeZone::system()));
    }
    match time::parse_duration(text) {
        Ok(duration) => Ok(Time::now().plus(duration)),
        Err(_) => text
            .parse()
            .map_err(|why| format!("{why}; or give `today`, or a duration such as 8h")),
    }
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Add(args) => {
            context.check_writable()?;
            let source = context.home_of_requests()?;
            let rule = source.add_rule(terms(context, args)?).await?;
            print_change(context, "Added", &rule, source.as_ref());
        }
        Command::List => return list(context).await,
        Command::Remove { id } => {
            context.check_writable()?;
            let sources = context.sources()?;
            let (source, id) = find(&sources, &id).await?;
            print_change(context, "Removed", &source.remove_rule(&id).await?, source);
        }
    }
    Ok(Exit::Done)
}

fn terms(context: &Context, args: AddArgs) -> Result<RuleTerms> {
    let (answer, pattern) = match args.deny {
        Some(pattern) => (RuleAnswer::Deny, pattern),
        None => (RuleAnswer::Allow, args.allow.flatten()),
    };
    Ok(RuleTerms {
        answer,
        pattern,
        tool: args.tool,
        folder: args
            .folder
            .map(|folder| whole_path(context, folder))
            .transpose()?,
        conversation: args.conversation,
        until: args.expires,
        comment: args.comment,
    })
}

/// Spelled as a hook spells its folder. A server's assistants may work on other machines.
fn whole_path(context: &Context, folder: PathBuf) -> Result<String> {
    let whole = match folder.canonicalize() {
        Ok(real) => real,
        Err(_) if folder.is_absolute() && context.names_other_source() => folder,
        Err(error) => {
            return Err(Refusal::io(
                format_args!("find {}", folder.display()),
                &error,
            ));
        }
    };
    Ok(whole.display().to_string())
}

fn print_change(context: &Context, verb: &str, rule: &Rule, source: &dyn Source) {
    let source = source.name();
    if context.flags.json {
        return output::json(&SourcedRule { rule, source });
    }
    let until = |until: Time| format!(", until {}", until.clock(Time::now(), &TimeZone::system()));
    let until = rule.terms.until.map(until).unwrap_or_default();
    output::line(&format!(
        "{verb} rule {} on {source}: {}{until}.",
        rule.id,
        rule.terms.describe()
    ));
}

async fn list(context: &Context) -> Result<Exit> {
    let sources = context.sources()?;
    let replies = listing::require_an_answer(sources.ask_all(|source| source.rules()).await)?;
    let mut listed = Vec::new();
    for (source, rules) in &replies.answers {
        let source = source.name();
        listed.extend(rules.iter().map(|rule| SourcedRule { rule, source }));
    }
    if context.flags.json {
        output::json(&listed);
    } else if listed.is_empty() {
        output::line(&listing::empty_message(&replies, "There are no rules."));
    } else {
        let row = |SourcedRule { rule, source }: &SourcedRule| {
            [
                rule.id.clone(),
                rule.terms.answer.to_string(),
                rule.terms.subject(),
                rule.terms.place(),
                layout::time_cell(rule.terms.until),
                rule.by.clone(),
                tables::source_cell(source, sources.has_several()),
            ]
        };
        let headings = ["RULE", "ANSWER", "WHAT", "WHERE", "UNTIL", "BY", "SOURCE"];
        layout::table(headings, listed.iter().map(row));
    }
    Ok(Exit::after_reporting(&replies.failures))
}

/// The one rule whose id starts with `prefix`, and its source.
async fn find<'a>(sources: &'a Sources, prefix: &str) -> Result<(&'a dyn Source, String)> {
    let replies = sources.ask_all(|source| source.rules()).await;
    let mut found = Vec::new();
    for (source, rules) in replies.answers {
        let ids = rules.into_iter().map(|rule| rule.id);
        found.extend(
            ids.filter(|id| id.starts_with(&prefix.to_lowercase()))
                .map(|id| (source, id)),
        );
    }
    if found.len() > 1 {
        let message = format!("`{prefix}` is ambiguous: several rules start with it");
        return Err(Refusal::new(
            Code::NotFound,
            message,
            "Give more of the id.",
        ));
    }
    let failure = replies.failures.into_iter().next();
    let found = found.pop().filter(|_| !prefix.is_empty());
    found.ok_or_else(|| failure.unwrap_or_else(|| Refusal::no_rule(prefix)))
}
