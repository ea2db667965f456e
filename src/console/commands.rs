//! The one command table. Keys, the footer, help, the palette, read-only mode and docs/keys.md all come from it.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::config::OneOrMore;
use crate::model::{Code, Refusal, Result, Verb, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Decide,
    Repair,
    Move,
    Find,
    Read,
    Console,
}

pub struct Spec {
    pub command: Command,
    /// Its name in the palette and under `[keys]`.
    pub name: &'static str,
    keys: &'static str,
    pub group: Group,
    /// What the gate or run must offer. Exactly these commands write.
    pub verb: Option<Verb>,
    pub help: &'static str,
}

macro_rules! commands {
    ($($group:ident { $($command:ident $name:literal $keys:literal $(($verb:ident))? $help:literal,)+ })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Command { $($($command,)+)+ }

        pub const COMMANDS: &[Spec] = &[$($(Spec {
            command: Command::$command,
            name: $name,
            keys: $keys,
            group: Group::$group,
            verb: commands!(@verb $($verb)?),
            help: $help,
        },)+)+];
    };
    (@verb) => { None };
    (@verb $verb:ident) => { Some(Verb::$verb) };
}

commands! {
    Decide {
        Approve "approve" "a" (Answer) "Approve or answer the gate",
        Reject "reject" "x" (Reject) "Reject the gate",
        Cancel "cancel" "c" (Cancel) "Cancel the run",
        Rerun "re-run" "R" (Rerun) "Start a new attempt",
        Mark "mark" "space" "Mark, to decide many at once",
        MarkAll "mark-all" "*" "Mark every listed gate, or none",
    }
    Repair {
        Retry "try-again" "t" (Retry) "Try a held run again",
        Repin "repin" "p" (Repin) "Accept the changed files",
        Extend "extend" "e" (Extend) "Give the gate more time",
        Happened "it-happened" "h" (Resolve) "The ambiguous effect happened",
        DidNot "it-did-not" "d" (Resolve) "It did not; run it now",
        AskAgain "ask-again" "A" (AskAgain) "Ask an agent again",
    }
    Move {
        Down "down" "j down" "Down",
        Up "up" "k up" "Up",
        First "first" "g home" "To the top",
        Last "last" "G end" "To the bottom",
        PageDown "page-down" "pagedown" "A page down",
        PageUp "page-up" "pageup" "A page up",
        Open "open" "enter" "Go into the detail",
        Back "back" "esc" "Back; clear marks or the filter",
        OtherPane "other-pane" "tab" "Between list and detail",
        NextTab "next-tab" "]" "Next tab of the detail",
        PreviousTab "previous-tab" "[" "Previous tab",
        Inbox "inbox" "1" "The inbox",
        Runs "runs" "2" "All runs",
        Attention "attention" "3" "Runs that cannot move",
        Triggers "triggers" "4" "Schedules and events",
    }
    Find {
        Find "filter" "/" "Filter the list; search the detail",
        NextMatch "next-match" "n" "Next match",
        PreviousMatch "previous-match" "N" "Previous match",
        SavedFilters "saved-filters" "F" "Use or save a named filter",
        Related "related" "L" "Runs with this correlation id",
        Earlier "earlier-attempt" "<" "Go to the attempt before",
        Later "later-attempt" ">" "Go to the attempt after",
    }
    Read {
        ScrollDown "scroll-down" "ctrl-d" "Scroll the detail down",
        ScrollUp "scroll-up" "ctrl-u" "Scroll the detail up",
        Right "right" "right" "Scroll right, when not wrapping",
        Left "left" "left" "Scroll left",
        NextArtifact "next-artifact" "." "Next artifact",
        PreviousArtifact "previous-artifact" "," "Previous artifact",
        NextFile "next-file" "}" "Next file in a diff",
        PreviousFile "previous-file" "{" "Previous file in a diff",
        Source "source" "v" "The artifact as written, or formatted",
        Wrap "wrap" "w" "Wrap long lines, or not",
        Follow "follow" "s" "Follow the end, or hold still",
        FullScreen "full-screen" "f" "The detail alone",
        Copy "copy" "y" "Copy the id, or the detail",
        Save "save" "S" "Save the detail to a file",
        Pager "pager" "o" "Open the detail in $PAGER",
    }
    Console {
        Palette "palette" ":" "Commands, themes and filters",
        Help "help" "?" "This help",
        Repaint "repaint" "ctrl-l" "Paint the screen again",
        Suspend "suspend" "ctrl-z" "Back to the shell, until fg",
        Quit "quit" "q ctrl-c" "Quit; runs go on",
    }
}

/// The keys inside a dialog, which cannot be rebound.
pub const DIALOG_KEYS: &[(&str, &str)] = &[
    ("enter", "Confirm; in long text, a new line"),
    ("ctrl-s", "Confirm, from any field"),
    ("esc", "Leave, and keep the draft"),
    ("tab", "Next field; also up and down"),
    ("left right", "Choose, or type a name; space ticks"),
    ("ctrl-x", "Remove a list item"),
    ("ctrl-e", "Edit in $EDITOR"),
    ("ctrl-r", "The value as JSON, or as a form"),
];

impl Command {
    pub fn spec(self) -> &'static Spec {
        &COMMANDS[self as usize]
    }
}

const NAMED: &[(&str, KeyCode)] = &[
    ("space", KeyCode::Char(' ')),
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("backtab", KeyCode::BackTab),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
];

/// `a`, `R`, `ctrl-d`, `alt-enter`, `f5`.
pub fn parse_key(text: &str) -> Option<KeyEvent> {
    if let Ok(c) = text.parse() {
        return Some(KeyCode::Char(c).into());
    }
    let lower = text.to_lowercase();
    let modifier = match lower.split_once(['-', '+']) {
        Some(("ctrl", rest)) => Some((KeyModifiers::CONTROL, rest)),
        Some(("alt", rest)) => Some((KeyModifiers::ALT, rest)),
        _ => None,
    };
    if let Some((modifier, rest)) = modifier {
        return parse_key(rest).map(|key| KeyEvent::new(key.code, key.modifiers | modifier));
    }
    let named = NAMED
        .iter()
        .find(|(name, _)| *name == lower)
        .map(|(_, code)| *code);
    named
        .or_else(|| lower.strip_prefix('f')?.parse().ok().map(KeyCode::F))
        .map(KeyEvent::from)
}

pub struct Keymap(Vec<(KeyEvent, String, Command)>);

impl Keymap {
    /// A command named in `own` has only the keys given there, and takes them from any other command.
    pub fn new(own: &BTreeMap<String, OneOrMore>) -> Result<Self> {
        let invalid = |why: String| {
            Refusal::new(
                Code::InvalidConfig,
                format!("[keys] in config.toml: {why}"),
                "docs/keys.md names every command.",
            )
        };
        let defaults = COMMANDS
            .iter()
            .flat_map(|spec| spec.keys.split(' ').map(|key| (key, spec.command)));
        let mut bound: Vec<_> = defaults
            .filter_map(|(text, command)| Some((parse_key(text)?, text.to_owned(), command)))
            .collect();
        let mut chosen: Vec<(KeyEvent, String, Command)> = Vec::new();
        for (name, keys) in own {
            let names: Vec<_> = COMMANDS.iter().map(|spec| spec.name).collect();
            let spec = COMMANDS
                .iter()
                .find(|spec| spec.name.eq_ignore_ascii_case(&name.replace('_', "-")));
            let command = spec
                .ok_or_else(|| {
                    invalid(format!(
                        "there is no command `{name}`; {}",
                        text::suggest(name, &names)
                    ))
                })?
                .command;
            bound.retain(|(_, _, other)| *other != command);
            for text in keys.items() {
                let key = parse_key(text).ok_or_else(|| {
                    invalid(format!(
                        "`{text}` is not a key; write it like x, ctrl-x, enter or f5"
                    ))
                })?;
                if let Some((_, _, other)) = chosen.iter().find(|(taken, _, _)| *taken == key) {
                    return Err(invalid(format!(
                        "`{text}` is given to both {} and {name}",
                        other.spec().name
                    )));
                }
                bound.retain(|(other, _, _)| *other != key);
                chosen.push((key, text.clone(), command));
            }
        }
        bound.append(&mut chosen);
        Ok(Self(bound))
    }

    pub fn command(&self, key: KeyEvent) -> Option<Command> {
        let pressed = (key.code, key.modifiers - KeyModifiers::SHIFT);
        self.0
            .iter()
            .find(|(bound, _, _)| (bound.code, bound.modifiers) == pressed)
            .map(|(_, _, command)| *command)
    }

    pub fn keys(&self, command: Command) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(_, _, bound)| *bound == command)
            .map(|(_, text, _)| text.as_str())
    }

    /// Its first key, or else how to reach it through the palette.
    pub fn key(&self, command: Command) -> String {
        self.keys(command)
            .next()
            .map_or_else(|| format!(":{}", command.spec().name), str::to_owned)
    }
}
