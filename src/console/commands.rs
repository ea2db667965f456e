//! The table of commands. Key bindings, the footer, the help, the palette and `docs/keys.md` are
//! all made from it. The commands that change a run are described in `actions`, and merged in here.

use std::sync::LazyLock;

use super::actions::{ActionSpec, DECIDE_ACTIONS, REPAIR_ACTIONS};
use super::view::View;

/// A heading in the help. They are shown in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Decide,
    Repair,
    Project,
    Move,
    Find,
    Read,
    Console,
}

#[derive(Clone, Copy)]
pub struct CommandSpec {
    pub command: Command,
    /// Its name in the palette, and under `[keys]` in the settings.
    pub name: &'static str,
    /// Its default keys, with spaces between them.
    pub keys: &'static str,
    pub group: Group,
    pub help: &'static str,
}

/// Every command, sorted by group.
pub static COMMANDS: LazyLock<Vec<CommandSpec>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (group, actions) in [
        (Group::Decide, DECIDE_ACTIONS),
        (Group::Repair, REPAIR_ACTIONS),
    ] {
        all.extend(actions.iter().map(|action| CommandSpec {
            command: Command::Act(action),
            name: action.name,
            keys: action.keys,
            group,
            help: action.help,
        }));
    }
    all.extend(OTHER_COMMANDS);
    all.sort_by_key(|spec| spec.group);
    all
});

/// Declares [`Command`] and its table together, so that no command can lack a row. A row is the
/// variant, its name, its default keys and its help.
macro_rules! commands {
    ($($group:ident { $($command:ident $name:literal $keys:literal $help:literal,)+ })+) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Command {
            /// Opens an action's dialog. No other command changes a run.
            Act(&'static ActionSpec),
            $($($command,)+)+
        }

        const OTHER_COMMANDS: &[CommandSpec] = &[$($(CommandSpec {
            command: Command::$command,
            name: $name,
            keys: $keys,
            group: Group::$group,
            help: $help,
        },)+)+];
    };
}

commands! {
    Decide {
        Mark "mark" "space" "Mark, to decide many at once",
        MarkAll "mark-all" "*" "Mark every listed gate, or none",
    }
    Project {
        New "new" "+" "Start a run; in Agents, add one",
        SwitchWorkflow "disable" "D" "Disable the workflow, or enable it",
        EditProfile "edit-profile" "E" "Edit the agent profile",
        RemoveRule "remove-rule" "-" "Remove the standing rule",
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
        Map "map" "m" "The run's map",
        Inbox "inbox" "1" "The inbox",
        Runs "runs" "2" "All runs",
        Attention "attention" "3" "Runs that are stuck or have failed",
        Workflows "workflows" "4" "Workflows and their triggers",
        Agents "agents" "5" "Agent profiles",
        Rules "rules" "6" "Standing rules for assistants",
    }
    Find {
        Find "filter" "/" "Filter the list; search the detail",
        NextMatch "next-match" "n" "Next match",
        PreviousMatch "previous-match" "N" "Previous match",
        SavedFilters "saved-filters" "F" "Use or save a named filter",
        RelatedRuns "related" "L" "Runs with this correlation id",
        EarlierAttempt "earlier-attempt" "<" "Go to the attempt before",
        LaterAttempt "later-attempt" ">" "Go to the attempt after",
    }
    Read {
        ScrollDown "scroll-down" "ctrl-d" "Scroll the detail down",
        ScrollUp "scroll-up" "ctrl-u" "Scroll the detail up",
        ScrollRight "right" "right" "Scroll right, when not wrapping",
        ScrollLeft "left" "left" "Scroll left",
        NextArtifact "next-artifact" "." "Next artifact",
        PreviousArtifact "previous-artifact" "," "Previous artifact",
        NextFile "next-file" "}" "Next file in a diff",
        PreviousFile "previous-file" "{" "Previous file in a diff",
        ToggleVerbatim "source" "v" "The artifact as written, or formatted",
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

/// The keys inside a dialog, each with its help. They cannot be rebound.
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
    pub fn to_show(view: View) -> Self {
        match view {
            View::Inbox => Self::Inbox,
            View::Runs => Self::Runs,
            View::Attention => Self::Attention,
            View::Workflows => Self::Workflows,
            View::Agents => Self::Agents,
            View::Rules => Self::Rules,
        }
    }

    pub fn name(self) -> &'static str {
        let spec = COMMANDS.iter().find(|spec| spec.command == self);
        spec.map_or("", |spec| spec.name)
    }

    /// Whether it opens a dialog, which a read-only console never does.
    pub fn writes(self) -> bool {
        matches!(
            self,
            Self::Act(_) | Self::New | Self::SwitchWorkflow | Self::EditProfile | Self::RemoveRule
        )
    }

    pub fn action(self) -> Option<&'static ActionSpec> {
        if let Self::Act(action) = self {
            Some(action)
        } else {
            None
        }
    }
}
