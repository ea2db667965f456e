//! Reads Codex's patch format, which has no line numbers, and applies it to a text.

/// What a patch does to one file.
pub struct FilePatch<'a> {
    pub path: &'a str,
    pub kind: Kind,
    pub moves_to: Option<&'a str>,
    body: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It also overwrites a file that is there.
    Add,
    Update,
    Delete,
}

const HEADERS: [(&str, Kind); 3] = [
    ("*** Add File: ", Kind::Add),
    ("*** Update File: ", Kind::Update),
    ("*** Delete File: ", Kind::Delete),
];

#[derive(Default)]
struct Hunk<'a> {
    /// A line that comes somewhere before it.
    anchor: Option<&'a str>,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    ends_the_file: bool,
}

pub fn parse(patch: &str) -> Vec<FilePatch<'_>> {
    let mut files: Vec<FilePatch> = Vec::new();
    for line in patch.lines() {
        // Codex accepts an indented header, so one counts here too: better a file too many.
        let marker = line.trim();
        let header = |(start, kind): &(&str, Kind)| Some((marker.strip_prefix(start)?, *kind));
        if let Some((path, kind)) = HEADERS.iter().find_map(header) {
            files.push(FilePatch {
                path,
                kind,
                moves_to: None,
                body: Vec::new(),
            });
        } else if let Some(file) = files.last_mut() {
            match marker.strip_prefix("*** Move to: ") {
                Some(path) => file.moves_to = Some(path),
                None => file.body.push(line),
            }
        }
    }
    files
}

impl<'a> FilePatch<'a> {
    /// The file's new text. `None` unless every hunk matches exactly: Codex would then guess, and a
    /// diff from another guess would mislead.
    pub fn apply(&self, old: &str) -> Option<String> {
        let mut lines: Vec<_> = old.lines().collect();
        match self.kind {
            Kind::Delete => return Some(String::new()),
            Kind::Add => lines.clear(),
            Kind::Update => {}
        }
        let mut new = Vec::new();
        let mut appended = Vec::new();
        // The lines before `copied` are in `new`, and the search goes on from `from`.
        let mut copied = 0;
        let mut from = 0;
        for hunk in self.hunks()? {
            if let Some(anchor) = hunk.anchor {
                from = find(&lines, &[anchor], from)? + 1;
            }
            if hunk.old.is_empty() {
                appended.extend(hunk.new);
                continue;
            }
            if hunk.ends_the_file {
                from = from.max(lines.len().checked_sub(hunk.old.len())?);
            }
            let at = find(&lines, &hunk.old, from)?;
            new.extend(&lines[copied..at]);
            new.extend(hunk.new);
            copied = at + hunk.old.len();
            from = copied;
        }
        new.extend(&lines[copied..]);
        new.extend(appended);
        Some(new.iter().map(|line| format!("{line}\n")).collect())
    }

    fn hunks(&self) -> Option<Vec<Hunk<'a>>> {
        let mut hunks = vec![Hunk::default()];
        for line in self
            .body
            .iter()
            .take_while(|line| line.trim() != "*** End Patch")
        {
            if let Some(rest) = line.strip_prefix("@@") {
                let anchor = rest.strip_prefix(' ').filter(|anchor| !anchor.is_empty());
                hunks.push(Hunk {
                    anchor,
                    ..Hunk::default()
                });
                continue;
            }
            let hunk = hunks.last_mut()?;
            match line.split_at_checked(1).unwrap_or((" ", line)) {
                ("+", text) => hunk.new.push(text),
                ("-", text) => hunk.old.push(text),
                (" ", text) => {
                    hunk.old.push(text);
                    hunk.new.push(text);
                }
                _ if *line == "*** End of File" => hunk.ends_the_file = true,
                _ => return None,
            }
        }
        Some(hunks)
    }
}

fn find(lines: &[&str], wanted: &[&str], from: usize) -> Option<usize> {
    let mut candidates = lines.get(from..)?.windows(wanted.len());
    Some(from + candidates.position(|candidate| candidate == wanted)?)
}
