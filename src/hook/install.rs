//! Puts the hook into an assistant's settings, or takes it out, and leaves the rest of them alone.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::assistant::Assistant;
use crate::files;
use crate::model::{Code, Refusal, Result, text};

/// How long the assistant waits for the hook. The hook itself gives up a little sooner.
const ASSISTANT_TIMEOUT: Duration = Duration::from_hours(24);
/// The tools that Gemini would itself ask about.
const GEMINI_TOOLS: &str = "^(run_shell_command|replace|write_file|web_fetch|mcp_.*)$";
/// Gemini runs the tool when a hook merely fails. This turns a crash into a denial.
const GEMINI_GUARD: &str = " || { echo holdpoint failed >&2; exit 2; }";

/// One of an assistant's settings files.
pub struct SettingsFile {
    assistant: Assistant,
    pub path: PathBuf,
}

impl SettingsFile {
    pub fn of_user(assistant: Assistant) -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let moved = match assistant {
            Assistant::Claude => variable("CLAUDE_CONFIG_DIR").map(PathBuf::from),
            Assistant::Codex => variable("CODEX_HOME").map(PathBuf::from),
            Assistant::Gemini => variable("GEMINI_CLI_HOME").map(|home| folder_in(home, assistant)),
        };
        let usual = || Some(folder_in(std::env::home_dir()?, assistant));
        let Some(folder) = moved.or_else(usual) else {
            let message = "there is no home folder to find the assistant's settings in";
            return Err(Refusal::new(Code::InvalidConfig, message, "Set HOME."));
        };
        Ok(Self::in_folder(assistant, &folder))
    }

    pub fn of_project(assistant: Assistant, project: &Path) -> Self {
        Self::in_folder(assistant, &folder_in(project, assistant))
    }

    fn in_folder(assistant: Assistant, folder: &Path) -> Self {
        let name = match assistant {
            Assistant::Codex => "hooks.json",
            Assistant::Claude | Assistant::Gemini => "settings.json",
        };
        Self {
            assistant,
            path: folder.join(name),
        }
    }

    pub fn has_hook(&self) -> Result<bool> {
        let (_, mut settings) = self.read()?;
        Ok(remove_hooks(&mut settings, self.assistant))
    }

    /// Makes `command` the one hook of holdpoint's in the file, or with `None` leaves it none.
    /// Returns the change as a diff, which is empty if there was nothing to do.
    pub fn set_hook(&self, command: Option<&str>) -> Result<String> {
        let (old_text, old) = self.read()?;
        let mut new = old.clone();
        remove_hooks(&mut new, self.assistant);
        if let Some(command) = command {
            for (event, group) in groups(self.assistant, command) {
                self.groups_in(&mut new, event)?.push(group);
            }
        }
        if same_hooks(&new, &old) {
            return Ok(String::new());
        }
        let new_text = format!("{:#}\n", Value::Object(new));
        files::replace(&self.path, &new_text)?;
        Ok(text::diff(&old_text.replace("\r\n", "\n"), &new_text))
    }

    fn read(&self) -> Result<(String, Map<String, Value>)> {
        let text = match files::read_text(&self.path) {
            Ok(text) => text.trim_start_matches('\u{feff}').to_owned(),
            Err(refusal) if refusal.code == Code::NotFound => String::new(),
            Err(refusal) => return Err(refusal),
        };
        if text.trim().is_empty() {
            return Ok((text, Map::new()));
        }
        let settings = serde_json::from_str(&text).map_err(|error| self.unusable(error))?;
        Ok((text, settings))
    }

    fn groups_in<'a>(
        &self,
        settings: &'a mut Map<String, Value>,
        event: &str,
    ) -> Result<&'a mut Vec<Value>> {
        let events = settings.entry("hooks").or_insert(json!({})).as_object_mut();
        let groups =
            events.and_then(|events| events.entry(event).or_insert(json!([])).as_array_mut());
        groups.ok_or_else(|| self.unusable(format_args!("`hooks.{event}` is not a list")))
    }

    fn unusable(&self, why: impl std::fmt::Display) -> Refusal {
        let message = format!(
            "{} is not settings in plain JSON: {why}",
            self.path.display()
        );
        let hint = "It was not changed. Correct it, or take out any comments, and try again.";
        Refusal::new(Code::InvalidConfig, message, hint)
    }
}

fn folder_in(parent: impl AsRef<Path>, assistant: Assistant) -> PathBuf {
    parent.as_ref().join(format!(".{assistant}"))
}

/// The settings are the same but for the order of their hooks. Codex asks to trust a hook again
/// once it has moved, so such a file is left as it is.
fn same_hooks(a: &Map<String, Value>, b: &Map<String, Value>) -> bool {
    let sorted = |settings: &Map<String, Value>| {
        let mut events = settings.get("hooks").cloned().unwrap_or_default();
        events.sort_all_objects();
        let lists = events.as_object_mut().into_iter().flat_map(Map::values_mut);
        for groups in lists.filter_map(Value::as_array_mut) {
            groups.sort_by_key(Value::to_string);
        }
        events
    };
    sorted(a) == sorted(b)
}

/// Each event to hook, with its entry.
fn groups(assistant: Assistant, command: &str) -> Vec<(&'static str, Value)> {
    let hook = json!({"type": "command", "command": command});
    let mut waiting = json!({"hooks": [hook]});
    let settings = &mut waiting["hooks"][0];
    if assistant == Assistant::Gemini {
        settings["command"] = format!("{command}{GEMINI_GUARD}").into();
        settings["timeout"] = json!(ASSISTANT_TIMEOUT.as_millis());
        waiting["matcher"] = GEMINI_TOOLS.into();
    } else {
        settings["timeout"] = json!(ASSISTANT_TIMEOUT.as_secs());
        settings["statusMessage"] = "Waiting for a decision in holdpoint".into();
    }
    // These tell a waiting hook that its request has been settled in the assistant.
    let later_events: &[&str] = match assistant {
        Assistant::Claude => &[
            "PostToolUse",
            "PostToolUseFailure",
            "UserPromptSubmit",
            "Stop",
            "SubagentStop",
            "SessionEnd",
        ],
        Assistant::Codex => &[],
        Assistant::Gemini => &["BeforeAgent", "SessionEnd"],
    };
    let mut groups = vec![(assistant.request_event(), waiting)];
    groups.extend(
        later_events
            .iter()
            .map(|event| (*event, json!({"hooks": [hook]}))),
    );
    groups
}

/// Takes out holdpoint's hooks, and whatever that leaves empty. Returns whether there were any.
fn remove_hooks(settings: &mut Map<String, Value>, assistant: Assistant) -> bool {
    let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut) else {
        return false;
    };
    let mut found = false;
    let mut is_emptied = |group: &mut Value| {
        let is_ours = |hook: &mut Value| is_ours(hook, assistant);
        remove_items(group.get_mut("hooks"), is_ours, &mut found)
    };
    events.retain(|_, groups| !remove_items(Some(groups), &mut is_emptied, &mut false));
    if found && events.is_empty() {
        settings.shift_remove("hooks");
    }
    found
}

/// Sets `any` if it removes something. Returns whether that has left the list empty.
fn remove_items(
    list: Option<&mut Value>,
    mut is_unwanted: impl FnMut(&mut Value) -> bool,
    any: &mut bool,
) -> bool {
    let Some(Value::Array(items)) = list else {
        return false;
    };
    let before = items.len();
    items.retain_mut(|item| !is_unwanted(item));
    *any |= items.len() < before;
    items.is_empty() && before > 0
}

/// Such as `/usr/bin/holdpoint hook codex --role ops`, wherever the program is and whoever wrote it.
fn is_ours(hook: &Value, assistant: Assistant) -> bool {
    let words = hook["command"]
        .as_str()
        .and_then(shlex::split)
        .unwrap_or_default();
    let program = words.first().and_then(|path| Path::new(path).file_name());
    let own = std::env::current_exe().unwrap_or_default();
    let is_holdpoint =
        program.is_some_and(|name| name == "holdpoint" || Some(name) == own.file_name());
    is_holdpoint
        && words
            .windows(2)
            .any(|pair| pair == ["hook", assistant.word()])
}
