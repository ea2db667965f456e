//! A unified diff that came as a file: which of its lines are what, and the files that it changes.
//!
//! Libraries that parse a whole diff give no positions and refuse one that is cut short, while a viewer must show
//! whatever it is given. So the lines are sorted here, and a library reads each file's header.

mod header;

use std::ops::Range;

pub use header::describe;

use super::{Line, diff};
use crate::console::theme::Tone;
use crate::model::text;

/// How far into a file with no telling name the start of a diff is looked for.
const BYTES_SNIFFED: usize = 16 << 10;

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

#[derive(Debug, Default)]
pub struct File {
    /// In bytes.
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
    /// Every line ends in CRLF, so that is how the diff was saved and no part of a change.
    saved_with_crlf: bool,
}

impl Roles {
    /// Colours `part`, which is line `number` counted from 0, or a piece of it.
    pub fn colour(&self, number: usize, part: &str) -> Line {
        let ending = if self.saved_with_crlf { "\r\n" } else { "\n" };
        let content = part.strip_suffix(ending).unwrap_or(part);
        let tone = match self.roles.get(number) {
            Some(Role::Added) => return diff::changed(content, Tone::Added),
            Some(Role::Removed) => return diff::changed(content, Tone::Removed),
            Some(Role::Title) => Tone::Heading,
            Some(Role::Header) => Tone::Muted,
            Some(Role::HunkStart) => Tone::Hunk,
            Some(Role::Context | Role::Outside) | None => Tone::Text,
        };
        Line::new(text::without_ending(content), tone).hang_at(1)
    }
}

pub fn looks_like(name: &str, text: &str) -> bool {
    let name = name.to_lowercase();
    let start = text::head(text.trim_start(), BYTES_SNIFFED);
    let opens_like_one = ["diff -", "--- ", "Index: ", "Only in ", "From ", "commit "]
        .iter()
        .any(|opening| start.starts_with(opening));
    let has_header = start.starts_with("diff --git ")
        || start.contains("\ndiff --git ")
        || start.contains("\n+++ ");
    name.ends_with(".diff") || name.ends_with(".patch") || (opens_like_one && has_header)
}

/// `None` if the text names no file.
pub fn scan(text: &str) -> Option<(Vec<File>, Roles)> {
    let mut scanner = Scanner::default();
    let mut roles = Roles {
        roles: Vec::new(),
        saved_with_crlf: true,
    };
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        roles.saved_with_crlf &= line.ends_with("\r\n") || !line.ends_with('\n');
        roles
            .roles
            .push(scanner.take(text::without_ending(line), start..end, &text[end..]));
        start = end;
    }
    scanner.end_hunk();
    (!scanner.files.is_empty()).then_some((scanner.files, roles))
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Outside,
    Header,
    /// With the lines of each side that are still to come.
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
    files: Vec<File>,
    place: Place,
}

impl Scanner {
    /// `rest` is the text after this line.
    fn take(&mut self, line: &str, range: Range<usize>, rest: &str) -> Role {
        let names_both_sides = line.starts_with("--- ") && rest.starts_with("+++ ");
        if let Some(role) = self.take_in_hunk(line, names_both_sides) {
            return role;
        }
        self.end_hunk();
        let in_header = self.place == Place::Header;
        let is_binary = line.starts_with("Binary files ");
        match self.files.last_mut() {
            Some(file) if line.starts_with("@@") => {
                file.has_hunks = true;
                self.place = hunk(line);
                return Role::HunkStart;
            }
            Some(file)
                if in_header
                    && (is_binary || HEADER_LINES.iter().any(|start| line.starts_with(start))) =>
            {
                file.header.end = range.end;
                return Role::Header;
            }
            _ => {}
        }
        // Comparing two folders gives some files one line, and no header.
        let stands_alone = is_binary || line.starts_with("Only in ");
        let opens_header = line.starts_with("diff -") || names_both_sides;
        self.place = if opens_header {
            Place::Header
        } else {
            Place::Outside
        };
        if !opens_header && !stands_alone {
            return Role::Outside;
        }
        self.files.push(File {
            header: range,
            ..File::default()
        });
        Role::Title
    }

    /// `None` if the line is no part of an open hunk.
    fn take_in_hunk(&mut self, line: &str, names_both_sides: bool) -> Option<Role> {
        let file = self.files.last_mut()?;
        let role = match &mut self.place {
            Place::Outside | Place::Header => return None,
            // "\ No newline at end of file"
            _ if line.starts_with('\\') => Role::Context,
            Place::Hunk { old: 0, new: 0 } => {
                let is_signature = line.trim_end() == "--";
                file.miscounted |=
                    line.starts_with(['+', '-', ' ']) && !is_signature && !names_both_sides;
                return None;
            }
            Place::Hunk { old, new } => {
                let role = role_by_signs(line, 1)?;
                let on_old_side = usize::from(role != Role::Added);
                let on_new_side = usize::from(role != Role::Removed);
                file.miscounted |= on_old_side > *old || on_new_side > *new;
                *old = old.saturating_sub(on_old_side);
                *new = new.saturating_sub(on_new_side);
                role
            }
            Place::UnsizedHunk { .. } if names_both_sides => return None,
            Place::UnsizedHunk { columns } => role_by_signs(line, *columns)?,
        };
        file.added += usize::from(role == Role::Added);
        file.removed += usize::from(role == Role::Removed);
        Some(role)
    }

    fn end_hunk(&mut self) {
        if let (Place::Hunk { old, new }, Some(file)) = (self.place, self.files.last_mut()) {
            file.miscounted |= old > 0 || new > 0;
        }
    }
}

/// Reads a line such as `@@ -3,7 +3,8 @@`.
fn hunk(line: &str) -> Place {
    let mut words = line.split(' ');
    let columns = words.next().unwrap_or_default().matches('@').count() - 1;
    let mut size = |sign: char| {
        let range = words.next()?.strip_prefix(sign)?;
        range
            .split_once(',')
            .map_or(Some(1), |(_, size)| size.parse().ok())
    };
    match (size('-'), size('+')) {
        (Some(old), Some(new)) => Place::Hunk { old, new },
        _ => Place::UnsizedHunk { columns },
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
