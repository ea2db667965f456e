//! Keeps `docs/commands.md` the same as `--help`.

use clap::{Arg, Command, CommandFactory};

use super::args::Args;

const UPDATE: &str = "HOLDPOINT_UPDATE_DOCS=1 cargo test command_reference";

#[test]
fn the_command_reference_is_current() {
    let page = page(&Args::command());
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("HOLDPOINT_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "run {UPDATE}");
}

fn page(root: &Command) -> String {
    let mut page = format!("# Commands\n\n<!-- Generated: {UPDATE} -->\n\n");
    page += &format!("{}\n\n{}\n", about(root), root.get_after_help().unwrap());
    page += "[JSON](json.md) has the shapes that `--json` prints.\n\n";
    page += &format!("## Global options\n{}", argument_table(root));
    for command in root.get_subcommands() {
        add_section(&mut page, command, "");
    }
    page
}

/// Adds the command's section, then those of its own subcommands.
fn add_section(page: &mut String, command: &Command, parents: &str) {
    if command.is_hide_set() {
        return;
    }
    let name = format!("{parents}{}", command.get_name());
    *page += &format!("\n## {name}\n\n{}", about(command));
    for alias in command.get_visible_aliases() {
        *page += &format!(" Also spelled `{alias}`.");
    }
    *page += &format!("\n\n    {}\n", usage(command, &name));
    *page += &argument_table(command);
    for subcommand in command.get_subcommands() {
        add_section(page, subcommand, &format!("{name} "));
    }
}

/// The command's summary, ending in one full stop.
fn about(command: &Command) -> String {
    let about = command.get_about().unwrap().to_string();
    format!("{}.", about.trim_end_matches('.'))
}

/// The usage lines, indented to stay in one Markdown code block.
fn usage(command: &Command, name: &str) -> String {
    let mut command = command.clone().bin_name(format!("holdpoint {name}"));
    let usage = command.render_usage().to_string();
    usage.replace("Usage: ", "").replace("\n       ", "\n    ")
}

fn argument_table(command: &Command) -> String {
    let mut rows = String::new();
    for arg in command.get_arguments() {
        let meaning = meaning(arg);
        let usage_says_all = arg.is_positional() && meaning.is_empty();
        if !arg.is_hide_set() && !usage_says_all {
            rows += &format!("| `{}` | {meaning} |\n", spelling(arg));
        }
    }
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

/// Such as `-m, --comment TEXT`.
fn spelling(arg: &Arg) -> String {
    let mut parts = Vec::new();
    if let Some(short) = arg.get_short() {
        parts.push(format!("-{short},"));
    }
    if let Some(long) = arg.get_long() {
        parts.push(format!("--{long}"));
    }
    if arg.get_action().takes_values()
        && let Some(names) = arg.get_value_names()
    {
        parts.push(names[0].to_string());
    }
    parts.join(" ")
}

/// The argument's help, choices, default and variable, escaped for a cell of a table.
fn meaning(arg: &Arg) -> String {
    let mut parts = Vec::new();
    if let Some(help) = arg.get_help() {
        parts.push(help.to_string());
    }
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
        if !choices.is_empty() {
            parts.push(choices.join(", "));
        }
        if let Some(default) = arg.get_default_values().first()
            && !arg.is_hide_default_value_set()
        {
            parts.push(format!("[default: {}]", default.display()));
        }
    }
    if let Some(variable) = arg.get_env() {
        parts.push(format!("[env: {}]", variable.display()));
    }
    parts.join(" ").replace('|', "\\|")
}
