//! Key bindings, the palette, saved filters, and the page of keys in the manual.

use std::fmt::Write;

use super::harness::Console;
use crate::config::Config;
use crate::console::commands::{COMMANDS, DIALOG_KEYS};
use crate::console::effect::{Effect, Task};
use crate::console::keymap::{Keymap, parse_key};

#[test]
fn a_rebound_key_changes_dispatch_footer_and_help_together() {
    let mut console = Console::configured(
        &["one"],
        "\u{feff}[keys]\r\n\r\napprove = 'Ctrl+Y'\r\nre_run = ['x', 'f5']\r\n",
        false,
    );
    console.shows("Ctrl+Y approve");
    console.shows(":reject reject");
    console.press("a enter esc ?");
    console.shows("x f5        Start a new attempt");
    console.press("esc ctrl-y enter");
    assert_eq!(console.voted_on(), ["one"]);
}

#[test]
fn a_bad_binding_names_its_fault() {
    let cases = [
        ("aprove = 'y'", "did you mean `approve`?"),
        ("quit = 'ctl-q'", "is not a key"),
        ("quit = 'z'\nhelp = 'z'", "given to both"),
    ];
    for (keys, says) in cases {
        let config: Config =
            crate::files::parse_toml(&format!("[keys]\n{keys}"), "config.toml").unwrap();
        assert!(
            Keymap::new(&config.keys)
                .err()
                .unwrap()
                .message
                .contains(says),
            "{keys}"
        );
    }
}

#[test]
fn every_default_key_reaches_its_own_command() {
    let keymap = Keymap::new(&Default::default()).unwrap();
    for spec in COMMANDS.iter() {
        let keys: Vec<_> = keymap
            .keys(spec.command)
            .map(|key| keymap.command(parse_key(key).unwrap()))
            .collect();
        assert!(
            !keys.is_empty() && keys.iter().all(|command| *command == Some(spec.command)),
            "{}",
            spec.name
        );
    }
}

#[test]
fn the_palette_runs_commands_through_their_dialogs_and_says_why_not() {
    let mut console = Console::with(&["one"]);
    console.write(":repin");
    console.shows("no pinned file is known to have changed");
    console.press("esc");
    console.write(":canc");
    console.press("enter");
    console.shows("The run ends here");
    assert_eq!(console.world().acts, []);
    console.press("esc");
    console.write(":theme dar");
    console.press("enter");
    assert!(matches!(
        console.noted.last(),
        Some(Effect::Task(Task::LoadTheme(name))) if name == "dark"
    ));
}

#[test]
fn filters_are_saved_and_used_by_name() {
    let mut console = Console::configured(&["api", "web"], "[filters]\nfront = 'web'", false);
    console.press("F enter");
    console.lacks("Ship api?");
    console.press("esc / a p i enter F down enter b enter");
    assert!(matches!(
        console.noted.last(),
        Some(Effect::Task(Task::SaveFilter { name, filter })) if name == "b" && filter == "api"
    ));
}

#[test]
fn the_key_reference_is_current() {
    let keymap = Keymap::new(&Default::default()).unwrap();
    let mut page = String::from(
        "# Keys\n\n\
         This page is generated from the command table: `HOLDPOINT_UPDATE_DOCS=1 cargo test`.\n\
         A command's name works in the `:` palette and under [`[keys]`](console.md#settings).\n",
    );
    for group in COMMANDS.chunk_by(|a, b| a.group == b.group) {
        write!(
            page,
            "\n## {:?}\n\n| Keys | Name | What it does |\n|---|---|---|\n",
            group[0].group
        )
        .unwrap();
        for spec in group {
            let keys: Vec<_> = keymap
                .keys(spec.command)
                .map(|key| format!("`{key}`"))
                .collect();
            writeln!(
                page,
                "| {} | {} | {} |",
                keys.join(" "),
                spec.name,
                spec.help
            )
            .unwrap();
        }
    }
    page.push_str(
        "\n## In a dialog\n\nThese cannot be rebound.\n\n| Keys | What they do |\n|---|---|\n",
    );
    for (keys, help) in DIALOG_KEYS {
        writeln!(page, "| `{keys}` | {help} |").unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
    if std::env::var_os("HOLDPOINT_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert_eq!(
        std::fs::read_to_string(path).unwrap(),
        page,
        "run HOLDPOINT_UPDATE_DOCS=1 cargo test"
    );
}
