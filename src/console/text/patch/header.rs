//! Says in a few words what a diff's header does to which file.

use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchSet};

/// Such as `logo.png (binary)`. A header that cannot be read is quoted by its first line.
pub fn describe(header: &str) -> String {
    let first_line = header.lines().next().unwrap_or_default();
    read(header).unwrap_or_else(|| first_line.into())
}

fn read(header: &str) -> Option<String> {
    // The library wants plain line endings. It would also look for a binary patch's data, which is
    // not in the header.
    let header: String = header.lines().map(|line| format!("{line}\n")).collect();
    let header = header.replace("\nGIT binary patch\n", "\nBinary files differ\n");
    let options = if header.starts_with("diff --git ") {
        ParseOptions::gitdiff()
    } else {
        ParseOptions::unidiff()
    };
    let patch = PatchSet::parse(&header, options).next()?.ok()?;

    let mut facts = Vec::new();
    let name = match patch.operation() {
        FileOperation::Create(path) => {
            facts.push("new");
            without_side(path, "b/").into()
        }
        FileOperation::Delete(path) => {
            facts.push("deleted");
            without_side(path, "a/").into()
        }
        FileOperation::Rename { from, to } => format!("{from} renamed {to}"),
        FileOperation::Copy { from, to } => format!("{from} copied to {to}"),
        FileOperation::Modify { original, modified } => modified_name(original, modified),
    };
    if patch.patch().is_binary() {
        facts.push("binary");
    }
    facts.extend(mode(patch.old_mode(), patch.new_mode()));
    if facts.is_empty() {
        return Some(name);
    }
    Some(format!("{name} ({})", facts.join(", ")))
}

/// Git starts the paths of the two sides with `a/` and `b/`.
fn without_side<'a>(path: &'a str, side: &str) -> &'a str {
    path.strip_prefix(side).unwrap_or(path)
}

/// Gives both names if they differ, since `patch` may then change either file.
fn modified_name(original: &str, modified: &str) -> String {
    let name = without_side(modified, "b/");
    if original == modified {
        modified.into()
    } else if without_side(original, "a/") == name {
        name.into()
    } else {
        format!("{original} → {modified}")
    }
}

fn mode(old: Option<&FileMode>, new: Option<&FileMode>) -> Option<&'static str> {
    match (old, new?) {
        (None, FileMode::Regular) => None,
        (Some(_), FileMode::Regular) => Some("mode: ordinary file"),
        (_, FileMode::Executable) => Some("mode: executable"),
        (_, FileMode::Symlink) => Some("mode: symbolic link"),
        (_, FileMode::Gitlink) => Some("mode: submodule"),
    }
}
