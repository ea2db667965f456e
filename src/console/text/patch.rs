//! Reads a unified diff: what each of its lines is, and which files it changes.
//!
//! Libraries that parse a whole diff give no positions, and refuse one that is cut short, while a
//! viewer must show whatever it is given. So the lines are classified here, and a library reads
//! only each file's header.

mod header;

use std::ops::Range;

pub use header::describe;

use super::diff::changed_line;
use super::line::Line;
use crate::console::theme::Tone;
use crate::model::text;

/// How much of a file is searched for a diff's header, when its name does not say what it is.
const BYTES_SNIFFED: usize = 16 << 10;

/// How a diff can start, with or without a mail or a commit message in front of it.
const OPENINGS: [&str; 6] = ["diff -", "--- ", "Index: ", "Only in ", "From ", "commit "];

/// How the lines of a file's header start, after the first.
const HEADER_LINES: [&str; 13] = [
    "--- ",
    "+++ ",
    "index ",
    "mode ",
    "old mode ",
    "new mode ",
    "new file mode ",
    "deleted file mode ",
    "similarity index ",
    "dissimilarity index ",
    "rename ",
    "copy ",
    "GIT binary patch",
];

pub struct Patch {
    pub files: Vec<ChangedFile>,
    pub roles: Roles,
}

#[derive(Debug, Default)]
pub struct ChangedFile {
    /// Where its header is in the text, in bytes.
    pub header: Range<usize>,
    pub has_hunks: bool,
    pub added: usize,
    pub removed: usize,
    /// A hunk has more or fewer lines than its `@@` line says.
    pub miscounted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// The first line of a file's header.
    Title,
    Header,
    HunkStart,
    Added,
    Removed,
    Context,
    /// Such as a commit's message or a mail's signature.
    Outside,
}

/// The role of each line of a diff.
#[derive(Debug, Default)]
pub struct Roles {
    roles: Vec<Role>,
    /// Every line ends in CRLF. That is then just how the diff was saved, and no part of a change.
    saved_with_crlf: bool,
}

impl Roles {
    /// Colours `part`, which is all or some of the line with this index.
    pub fn colour(&self, line_index: usize, part: &str) -> Line {
        let ending = if self.saved_with_crlf { "\r\n" } else { "\n" };
        let content = part.strip_suffix(ending).unwrap_or(part);
        let tone = match self.roles.get(line_index) {
            Some(Role::Added) => return changed_line(content, Tone::Added),
            Some(Role::Removed) => return changed_line(content, Tone::Removed),
            Some(Role::Title) => Tone::Heading,
            Some(Role::Header) => Tone::Muted,
            Some(Role::HunkStart) => Tone::Hunk,
            Some(Role::Context | Role::Outside) | None => Tone::Text,
        };
        Line::new(text::without_ending(content), tone).hang_at(1)
    }
}

pub fn looks_like_diff(name: &str, text: &str) -> bool {
    let name = name.to_lowercase();
    let start = text::head(text.trim_start(), BYTES_SNIFFED);
    let opens_like_one = starts_with_any(start, &OPENINGS);
    let has_header = start.starts_with("diff --git ")
        || start.contains("\ndiff --git ")
        || start.contains("\n+++ ");
    name.ends_with(".diff") || name.ends_with(".patch") || (opens_like_one && has_header)
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// `None` if the text names no file.
pub fn scan(text: &str) -> Option<Patch> {
    let mut scanner = Scanner::default();
    let mut roles = Roles {
        roles: Vec::new(),
        saved_with_crlf: true,
    };
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        if line.ends_with('\n') && !line.ends_with("\r\n") {
            roles.saved_with_crlf = false;
        }
        let role = scanner.classify(text::without_ending(line), start..end, &text[end..]);
        roles.roles.push(role);
        start = end;
    }
    scanner.end_hunk();
    let files = scanner.files;
    (!files.is_empty()).then_some(Patch { files, roles })
}

/// Which part of a diff the scanner is in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Outside,
    Header,
    /// Holds how many lines of each side are still to come.
    Hunk {
        old: usize,
        new: usize,
    },
    /// A merge's hunk, which has a column of signs for each parent, or one that gives no sizes.
    UnsizedHunk {
        columns: usize,
    },
}

#[derive(Default)]
struct Scanner {
    files: Vec<ChangedFile>,
    section: Section,
}

impl Scanner {
    /// Call this for each line in turn. `range` is where the line is, and `rest` is the text after
    /// it.
    fn classify(&mut self, line: &str, range: Range<usize>, rest: &str) -> Role {
        let names_both_sides = line.starts_with("--- ") && rest.starts_with("+++ ");
        if let Some(role) = self.classify_in_hunk(line, names_both_sides) {
            return role;
        }
        self.end_hunk();
        let is_binary = line.starts_with("Binary files ");
        if let Some(file) = self.files.last_mut() {
            if line.starts_with("@@") {
                file.has_hunks = true;
                self.section = parse_hunk_start(line);
                return Role::HunkStart;
            }
            let continues_header = is_binary || starts_with_any(line, &HEADER_LINES);
            if self.section == Section::Header && continues_header {
                file.header.end = range.end;
                return Role::Header;
            }
        }
        // Comparing two folders gives some files one line, and no header.
        let stands_alone = is_binary || line.starts_with("Only in ");
        let opens_header = line.starts_with("diff -") || names_both_sides;
        self.section = if opens_header {
            Section::Header
        } else {
            Section::Outside
        };
        if !opens_header && !stands_alone {
            return Role::Outside;
        }
        self.files.push(ChangedFile {
            header: range,
            ..ChangedFile::default()
        });
        Role::Title
    }

    /// `None` if the line is no part of an open hunk.
    fn classify_in_hunk(&mut self, line: &str, names_both_sides: bool) -> Option<Role> {
        let file = self.files.last_mut()?;
        let role = match &mut self.section {
            Section::Outside | Section::Header => return None,
            // "\ No newline at end of file"
            _ if line.starts_with('\\') => Role::Context,
            Section::Hunk { old: 0, new: 0 } => {
                let is_mail_signature = line.trim_end() == "--";
                let looks_like_hunk_line = line.starts_with(['+', '-', ' ']);
                if looks_like_hunk_line && !is_mail_signature && !names_both_sides {
                    file.miscounted = true;
                }
                return None;
            }
            Section::Hunk { old, new } => {
                let role = role_by_signs(line, 1)?;
                let on_old_side = usize::from(role != Role::Added);
                let on_new_side = usize::from(role != Role::Removed);
                file.miscounted |= on_old_side > *old || on_new_side > *new;
                *old = old.saturating_sub(on_old_side);
                *new = new.saturating_sub(on_new_side);
                role
            }
            Section::UnsizedHunk { .. } if names_both_sides => return None,
            Section::UnsizedHunk { columns } => role_by_signs(line, *columns)?,
        };
        match role {
            Role::Added => file.added += 1,
            Role::Removed => file.removed += 1,
            _ => {}
        }
        Some(role)
    }

    fn end_hunk(&mut self) {
        if let Section::Hunk { old, new } = self.section
            && (old > 0 || new > 0)
            && let Some(file) = self.files.last_mut()
        {
            file.miscounted = true;
        }
    }
}

/// Reads a line such as `@@ -3,7 +3,8 @@`.
fn parse_hunk_start(line: &str) -> Section {
    let mut words = line.split(' ');
    let columns = words.next().unwrap_or_default().matches('@').count() - 1;
    let mut size = |sign: char| {
        let range = words.next()?.strip_prefix(sign)?;
        match range.split_once(',') {
            Some((_, size)) => size.parse().ok(),
            None => Some(1),
        }
    };
    match (size('-'), size('+')) {
        (Some(old), Some(new)) => Section::Hunk { old, new },
        _ => Section::UnsizedHunk { columns },
    }
}

/// An empty line counts as context, since editors and mailers strip its one space.
fn role_by_signs(line: &str, columns: usize) -> Option<Role> {
    let mut role = Role::Context;
    for sign in line.bytes().take(columns) {
        match sign {
            b'+' => role = Role::Added,
            b'-' => role = Role::Removed,
            b' ' => {}
            _ => return None,
        }
    }
    Some(role)
}
