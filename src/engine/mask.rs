//! Keeps a step's secrets out of what it prints, even when one is split across writes.

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use crate::workflow::MASK;

/// One line of a longer secret is hidden too, unless it is so short that it could be anything.
const SHORTEST_LINE: usize = 4;

#[derive(Default)]
pub struct Mask {
    /// Each way in which a secret may be printed.
    forms: Vec<String>,
    finder: Option<AhoCorasick>,
    /// The end of what has been printed, which may turn out to be the start of a secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut forms = Vec::new();
        for secret in secrets {
            forms.push(secret.to_owned());
            forms.extend(json_spellings(secret));
            let lines = secret.lines().map(str::trim);
            forms.extend(
                lines
                    .filter(|line| line.len() >= SHORTEST_LINE)
                    .map(str::to_owned),
            );
        }
        if forms.is_empty() {
            return Ok(Self::default());
        }
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&forms);
        let finder = finder.map_err(|error| format!("its secrets cannot be hidden: {error}"))?;
        Ok(Self {
            forms,
            finder: Some(finder),
            held: Vec::new(),
        })
    }

    /// Takes more of a stream, and returns as much of it as is known to be safe.
    pub fn pass(&mut self, bytes: &mut Vec<u8>) -> Vec<u8> {
        self.held.append(bytes);
        let longest = self.forms.iter().map(String::len).max().unwrap_or(0);
        let may_begin_secret = |start: &usize| {
            let rest = &self.held[*start..];
            self.forms
                .iter()
                .any(|form| form.len() > rest.len() && form.as_bytes().starts_with(rest))
        };
        let end = self.held.len();
        let unsure_from = (end.saturating_sub(longest)..end).find(may_begin_secret);
        self.release(unsure_from.unwrap_or(end))
    }

    /// The stream has ended, so what was held back was no secret after all.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    /// Hides the secrets in all of a command's stdout.
    pub fn hide_in_output(&mut self, stdout: Vec<u8>) -> Vec<u8> {
        self.held = stdout;
        // JSON has many ways to escape a character. Writing it again leaves the one that we know.
        if self.finder.is_some()
            && self.held.contains(&b'\\')
            && let Ok(value) = serde_json::from_slice::<Value>(&self.held)
        {
            self.held = value.to_string().into_bytes();
        }
        self.finish()
    }

    /// Gives up the bytes before `end`, and any secret that begins among them.
    fn release(&mut self, end: usize) -> Vec<u8> {
        let Some(finder) = &self.finder else {
            return std::mem::take(&mut self.held);
        };
        let mut safe = Vec::new();
        let mut done = 0;
        for found in finder
            .find_iter(&self.held)
            .take_while(|found| found.start() < end)
        {
            safe.extend(&self.held[done..found.start()]);
            safe.extend(MASK.as_bytes());
            done = found.end();
        }
        let end = end.max(done);
        safe.extend(&self.held[done..end]);
        self.held.drain(..end);
        safe
    }
}

/// The text as the usual JSON libraries write it, without its quotes.
fn json_spellings(text: &str) -> Vec<String> {
    let quoted = Value::from(text).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: &dyn Fn(char) -> bool| {
        let mut spelling = String::new();
        for c in plain.chars() {
            if is_escaped(c) {
                spelling.extend(
                    c.encode_utf16(&mut [0; 2])
                        .iter()
                        .map(|unit| format!("\\u{unit:04x}")),
                );
            } else {
                spelling.push(c);
            }
        }
        spelling
    };
    let python = escaping(&|c| !c.is_ascii());
    let php = python.replace('/', "\\/");
    let go = escaping(&|c| "<>&".contains(c));
    let gson = escaping(&|c| "<>&='".contains(c));
    vec![plain.into(), python, php, go, gson]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_the_writes_split_it() {
        let text = b"a hunter2 b hunter22x hunthunter2 line-two hunt";
        for size in 1..=text.len() {
            let mut mask = Mask::new(["hunter2", "hunter22x", "line-one\nline-two"]).unwrap();
            let mut shown = Vec::new();
            for write in text.chunks(size) {
                shown.extend(mask.pass(&mut write.to_vec()));
            }
            shown.extend(mask.finish());
            assert_eq!(
                String::from_utf8(shown).unwrap(),
                "a *** b *** hunt*** *** hunt",
                "{size}"
            );
        }
    }

    #[test]
    fn a_secret_is_hidden_in_json_however_that_escapes_it() {
        let mut mask = Mask::new(["p\"é<1"]).unwrap();
        let shown = mask.hide_in_output(br#"{"token": "p\"\u00e9\u003c1"}"#.to_vec());
        assert_eq!(shown, br#"{"token":"***"}"#);
        let mut log = r#"p\"\u00e9<1 p\"é\u003c1."#.as_bytes().to_vec();
        assert_eq!(mask.pass(&mut log), b"*** ***.");
    }
}
