//! Which rules answer a request. Whenever there is doubt, none does, and a person is asked.

use std::path::{Component, Path};

use super::{Rule, RuleAnswer, RuleTerms, shell};
use crate::model::{PermissionRequest, ToolCall};
use serde_json::json;

/// A change to one of these could change who is asked next time, or what is run unasked.
const SETTINGS: [&str; 7] = [
    ".holdpoint",
    "holdpoint.toml",
    ".claude",
    ".mcp.json",
    ".codex",
    ".gemini",
    ".git",
];
/// After one of these, the rest of a script runs in a folder that the request does not name.
const FOLDER_CHANGERS: [&str; 3] = ["cd", "pushd", "popd"];

pub struct Question<'a> {
    pub request: &'a PermissionRequest,
    pub call: &'a ToolCall,
    /// It needs a role's approval, or a value. A rule can still deny it.
    pub needs_person: bool,
}

/// One rule that denies the request, or else the rules that allow it between them, or else none.
/// `rules` must not hold any that have expired.
pub fn answering_rules<'a>(rules: &'a [Rule], question: &Question) -> Vec<&'a Rule> {
    let request = question.request;
    let (denying, allowing): (Vec<_>, Vec<_>) = rules
        .iter()
        .filter(|rule| is_for(&rule.terms, request))
        .partition(|rule| rule.terms.answer == RuleAnswer::Deny);
    if denying.is_empty() && allowing.is_empty() {
        return Vec::new();
    }
    let script = question.call.shell_command().map(shell::parse);
    let script = script.unwrap_or_default();
    let mut denying = denying.into_iter();
    if let Some(rule) = denying.find(|rule| denies(&rule.terms, request, &script.commands)) {
        return vec![rule];
    }
    if question.needs_person {
        return Vec::new();
    }
    let allowed_by = if question.call.is_for_shell() {
        let is_ordinary = question.call.unusual_shell_arguments() == json!({});
        allowing_script(allowing, request, &script).filter(|_| is_ordinary)
    } else {
        allowing_tool(allowing, request).map(|rule| vec![rule])
    };
    allowed_by.unwrap_or_default()
}

/// The tool and the conversation, which mean the same whichever way a rule answers.
fn is_for(terms: &RuleTerms, request: &PermissionRequest) -> bool {
    let tool = terms.tool.as_ref();
    let conversation = terms.conversation.as_ref();
    tool.is_none_or(|tool| tool.eq_ignore_ascii_case(&request.tool))
        && conversation.is_none_or(|id| *id == request.conversation)
}

/// A denial reaches as far as it can: to any part of any script, and to `/bin/rm` as well as `rm`.
fn denies(terms: &RuleTerms, request: &PermissionRequest, commands: &[Vec<String>]) -> bool {
    let mut places = request.files.iter().chain([&request.cwd]);
    if !places.any(|place| applies_in(terms, place)) {
        return false;
    }
    let Some(pattern) = &terms.pattern else {
        return true;
    };
    let pattern = shell::one_plain_command(pattern).unwrap_or_default();
    let Some((program, arguments)) = pattern.split_first() else {
        return false;
    };
    let mut commands = commands.iter().filter_map(|words| words.split_first());
    commands
        .any(|(first, rest)| base_name(first) == base_name(program) && rest.starts_with(arguments))
}

/// `None` unless each of the script's commands has a rule that allows it.
fn allowing_script<'a>(
    mut rules: Vec<&'a Rule>,
    request: &PermissionRequest,
    script: &shell::Script,
) -> Option<Vec<&'a Rule>> {
    if !script.is_plain || script.commands.iter().any(|words| names_holdpoint(words)) {
        return None;
    }
    rules.retain(|rule| applies_in(&rule.terms, &request.cwd));
    if script.commands.iter().any(|words| changes_folder(words)) {
        rules.retain(|rule| rule.terms.folder.is_none());
    }
    let with_words = |rule: &'a Rule| match &rule.terms.pattern {
        Some(pattern) => Some((rule, shell::one_plain_command(pattern)?)),
        None => Some((rule, Vec::new())),
    };
    let patterns: Vec<_> = rules.into_iter().filter_map(with_words).collect();
    let mut used = Vec::new();
    for command in &script.commands {
        let (rule, _) = patterns
            .iter()
            .find(|(_, words)| command.starts_with(words))?;
        if !used.contains(rule) {
            used.push(*rule);
        }
    }
    Some(used)
}

/// A rule for one folder covers a call only if every file is known to be inside that folder.
fn allowing_tool<'a>(rules: Vec<&'a Rule>, request: &PermissionRequest) -> Option<&'a Rule> {
    if request.files.iter().any(|file| is_setting(file)) {
        return None;
    }
    rules.into_iter().find(|rule| {
        let mut places = request.files.iter().chain([&request.cwd]);
        rule.terms.pattern.is_none() && places.all(|place| applies_in(&rule.terms, place))
    })
}

fn applies_in(terms: &RuleTerms, path: &str) -> bool {
    let folder = terms.folder.as_ref();
    folder.is_none_or(|folder| is_inside(path, Path::new(folder)))
}

pub fn is_inside(path: &str, folder: &Path) -> bool {
    let path = Path::new(path);
    path.starts_with(folder) && !path.components().any(|part| part == Component::ParentDir)
}

pub fn is_setting(file: &str) -> bool {
    let file = file.to_lowercase();
    file.split('/').any(|part| SETTINGS.contains(&part))
}

fn changes_folder(words: &[String]) -> bool {
    let first = words.first();
    first.is_some_and(|program| FOLDER_CHANGERS.contains(&program.as_str()))
}

/// It looks in every word, since `env`, `xargs` and `sh -c` all run their arguments.
pub fn names_holdpoint(words: &[String]) -> bool {
    let is_in_path = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    let mut paths = words.iter().flat_map(|word| word.split(|c| !is_in_path(c)));
    paths.any(|path| base_name(path).eq_ignore_ascii_case("holdpoint"))
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A pattern that would allow this command from now on: the program and its subcommand or, if it has
/// none, the whole command. `None` if no one rule could allow it.
pub fn suggested_pattern(command: &str) -> Option<String> {
    let mut words = shell::one_plain_command(command)?;
    if names_holdpoint(&words) || changes_folder(&words) {
        return None;
    }
    let is_subcommand =
        |word: &String| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase());
    if words.get(1).is_some_and(is_subcommand) {
        words.truncate(2);
        return shlex::try_join(words.iter().map(String::as_str)).ok();
    }
    Some(command.trim().into())
}
