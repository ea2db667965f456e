//! Keeps `docs/commands.md` the same as `--help`.

use clap::{Arg, Command, CommandFactory};

use super::args::Args;

#[test]
fn the_command_reference_is_current() {
    let root = Args::command();
    let mut page = format!(
        "# Commands\n\n<!-- Generated: HOLDPOINT_UPDATE_DOCS=1 cargo test command_reference -->\n\n{}.\n\n{}\n\
         [JSON](json.md) has the shapes that `--json` prints.\n\n## Global options\n{}",
        root.get_about().unwrap().to_string().trim_end_matches('.'),
        root.get_after_help().unwrap(),
        options(&root),
    );
    root.get_subcommands()
        .for_each(|command| describe(command, "", &mut page));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("HOLDPOINT_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "run HOLDPOINT_UPDATE_DOCS=1 cargo test command_reference"
    );
}

fn describe(command: &Command, parents: &str, page: &mut String) {
    if command.is_hide_set() {
        return;
    }
    let name = format!("{parents}{}", command.get_name());
    let usage = command
        .clone()
        .bin_name(format!("holdpoint {name}"))
        .render_usage()
        .to_string()
        .replace("Usage: ", "");
    let aliases: String = command
        .get_visible_aliases()
        .map(|alias| format!(" Also spelled `{alias}`."))
        .collect();
    let about = command.get_about().unwrap().to_string();
    let (about, usage) = (
        about.trim_end_matches('.'),
        usage.replace("\n       ", "\n    "),
    );
    page.push_str(&format!(
        "\n## {name}\n\n{about}.{aliases}\n\n    {usage}\n{}",
        options(command)
    ));
    command
        .get_subcommands()
        .for_each(|inner| describe(inner, &format!("{name} "), page));
}

fn options(command: &Command) -> String {
    let rows: String = command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set())
        .filter_map(row)
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
    }
}

/// `None` for a positional argument that the usage line says all about.
fn row(arg: &Arg) -> Option<String> {
    let takes_value = arg.get_action().takes_values();
    let value = arg
        .get_value_names()
        .filter(|_| takes_value)
        .map(|names| names[0].to_string());
    let flags = [
        arg.get_short().map(|short| format!("-{short},")),
        arg.get_long().map(|long| format!("--{long}")),
    ];
    let spelled: Vec<_> = flags.into_iter().chain([value]).flatten().collect();
    let choices: Vec<_> = arg
        .get_possible_values()
        .iter()
        .map(|choice| choice.get_name().to_owned())
        .collect();
    let default = arg
        .get_default_values()
        .first()
        .filter(|_| takes_value && !arg.is_hide_default_value_set());
    let facts = [
        arg.get_help().map(ToString::to_string),
        (takes_value && !choices.is_empty()).then(|| choices.join(", ")),
        default.map(|default| format!("[default: {}]", default.display())),
        arg.get_env()
            .map(|name| format!("[env: {}]", name.display())),
    ];
    let meaning = facts
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|");
    (!arg.is_positional() || !meaning.is_empty())
        .then(|| format!("| `{}` | {meaning} |\n", spelled.join(" ")))
}
