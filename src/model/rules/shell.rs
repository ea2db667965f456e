//! Finds the simple commands in a shell script, and whether there is anything else in it.
//!
//! Only what is listed here counts as plain, so syntax that nobody thought of goes to a person.

use tree_sitter::{Node, Parser};

/// A longer script is not parsed, and so is never plain. Some broken ones take quadratic time.
const SCRIPT_BYTES: usize = 4 << 10;
/// The kinds of node that only join commands.
const JOINERS: [&str; 3] = ["program", "list", "pipeline"];
const OPERATORS: [&str; 4] = ["&&", "||", ";", "|"];
/// Besides letters and digits, what a word may hold without quotes.
const BARE_PUNCTUATION: &str = "_-./:=,+@%^~";

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    /// The words of each command, up to the first that the shell would expand.
    pub commands: Vec<Vec<String>>,
    /// It is nothing but those commands, in full, and the operators that join them.
    pub is_plain: bool,
}

pub fn parse(text: &str) -> Script {
    if text.len() > SCRIPT_BYTES {
        return Script::default();
    }
    let mut parser = Parser::new();
    let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
    let Some(tree) = language
        .ok()
        .and_then(|()| parser.parse(safe_to_parse(text), None))
    else {
        return Script::default();
    };
    let mut reader = Reader {
        text,
        read_to: 0,
        script: Script {
            commands: Vec::new(),
            is_plain: !tree.root_node().has_error(),
        },
    };
    // A stack and not recursion, since a script may be nested thousands deep.
    let mut unread = vec![tree.root_node()];
    while let Some(node) = unread.pop() {
        reader.read(node);
        unread.extend(children(node).into_iter().rev());
    }
    reader.skip_to(text.len(), &[' ', '\t', '\n']);
    reader.script.is_plain &= !reader.script.commands.is_empty();
    reader.script
}

/// The grammar's scanner is C. It reads out of bounds on some characters beyond ASCII, and keeps
/// here-documents in a buffer, so it is shown neither. Words are taken from the real text, and what is
/// cut off here is left over, which makes the script not plain.
fn safe_to_parse(text: &str) -> Vec<u8> {
    let before_here_document = text.split("<<").next().unwrap_or_default();
    let as_ascii = |byte: u8| if byte.is_ascii() { byte } else { b'x' };
    before_here_document.bytes().map(as_ascii).collect()
}

/// The words of `text`, if it is one command and nothing more.
pub fn one_plain_command(text: &str) -> Option<Vec<String>> {
    let mut script = parse(text);
    let is_one = script.is_plain && script.commands.len() == 1;
    script.commands.pop().filter(|_| is_one)
}

struct Reader<'a> {
    text: &'a str,
    /// Every byte before this has been accounted for.
    read_to: usize,
    script: Script,
}

impl Reader<'_> {
    fn read(&mut self, node: Node) {
        let kind = node.kind();
        if kind == "command" {
            self.read_command(node);
        } else if OPERATORS.contains(&kind) {
            self.skip_to(node.start_byte(), &[' ', '\t']);
            self.read_to = node.end_byte();
        } else if !JOINERS.contains(&kind) && node.start_byte() >= self.read_to {
            self.script.is_plain = false;
        }
    }

    fn read_command(&mut self, command: Node) {
        self.skip_to(command.start_byte(), &[' ', '\t', '\n']);
        self.read_to = command.start_byte();
        let mut words = Vec::new();
        for part in children(command) {
            // The parser can take the next line for more arguments, where a shell would run it.
            self.skip_to(part.start_byte(), &[' ', '\t']);
            let is_joined_to_last = !words.is_empty() && self.read_to == part.start_byte();
            self.read_to = part.end_byte();
            let Some(word) = self.literal(part).filter(|_| !is_joined_to_last) else {
                self.script.is_plain = false;
                // A variable or a redirection may come before the command's name.
                if words.is_empty() && part.kind() != "command_name" {
                    continue;
                }
                break;
            };
            words.push(word);
        }
        self.script.commands.push(words);
    }

    /// The parser passes over more than a shell does, so only `blanks` may lie between nodes.
    fn skip_to(&mut self, position: usize, blanks: &[char]) {
        let gap = self.text.get(self.read_to..position);
        self.script.is_plain &= gap.is_some_and(|gap| gap.trim_matches(blanks).is_empty());
    }

    /// The text of a word, if the shell would change nothing in it but its quotes.
    fn literal(&self, word: Node) -> Option<String> {
        let source = self.text.get(word.byte_range())?;
        let between = |quote| source.strip_prefix(quote)?.strip_suffix(quote);
        match word.kind() {
            "word" | "number" => {
                let is_bare = |c: char| c.is_alphanumeric() || BARE_PUNCTUATION.contains(c);
                source.chars().all(is_bare).then(|| source.into())
            }
            "raw_string" => between('\'').map(String::from),
            "string" => {
                let text = between('"')?;
                (!text.contains(['$', '`', '\\', '"'])).then(|| text.into())
            }
            "command_name" | "concatenation" => {
                let pieces = children(word);
                let length: usize = pieces.iter().map(|piece| piece.byte_range().len()).sum();
                let pieces = pieces.into_iter().map(|piece| self.literal(piece));
                pieces
                    .collect::<Option<_>>()
                    .filter(|_| length == source.len())
            }
            _ => None,
        }
    }
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}
