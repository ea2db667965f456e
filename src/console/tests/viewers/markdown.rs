use ratatui::style::{Color, Modifier};

use super::{Console, reading, reading_fixture};
use crate::model::ChunkKind;

#[test]
fn names_links_definitions_cells_and_numbers_read_as_written() {
    reading_fixture("notes.md").shows_rows(&[
        "Removes pkg/__init__.py and sets the price to 2*3*4.",
        r"Clears \\files\share\*.tmp first.",
        "",
        "See [the runbook](https://example.com/runbook \"restart twice\") and",
        "[https://docs.example.com](example.com).",
        "",
        "[rollback]: https://example.com/no-rollback-exists",
        "[^1]: irreversible",
        "",
        "Step │ Command",
        "─────┼──────────────────────────────",
        "1 │ `ls old | xargs rm`",
        "2 │ restart | all regions at once",
        "",
        "7. drain",
        "3. stop",
    ]);
}

#[test]
fn signs_that_could_be_content_stay() {
    let lines = [
        "+ create",
        "- destroy",
        "# not run",
        "call __init__ on **/*.rs or logs/** with 2**3**4",
        "&amp; &#49; ![alt](x.png \"title\") ~~no~~ <!-- hidden -->",
        "```sh title=\"as root\"",
        "ls",
        "```",
        "> | a | b |",
        "> |---|---|",
    ];
    reading("x.md", lines.join("\n")).shows_rows(&lines);
}

#[test]
fn structure_is_shown_by_style() {
    let text = format!(
        "# Title\n\nIs **not safe**.\n\n```rust\nfn main() {{}}\n```\n\n1. {}end\n",
        "word ".repeat(15)
    );
    let console = reading("x.md", text);
    console.shows("Is not safe.");
    assert_eq!(console.cell_of("not safe").modifier, Modifier::BOLD);
    assert_eq!(console.cell_of("Title").fg, Color::Blue);
    assert_eq!(console.cell_of("fn main").fg, Color::Magenta);
    console.shows("│    word end");
}

#[test]
fn a_streamed_code_block_is_shown_once_and_stays_code() {
    let text = format!("```\n{}```\n\nDone.\n", "**kept** as it is\n".repeat(600));
    let mut console = Console::with(&["one"]);
    console.press("f ] ]");
    console.change(|world| {
        for word in text.split_inclusive(' ') {
            world.say(0, ChunkKind::Text, word);
        }
    });
    assert_eq!(console.app.document(console.app.detail.tab).text(), text);
}
