use super::{Console, fixture, reading, reading_fixture};
use crate::console::pages::artifact;
use crate::console::pages::artifact::FIRST_BYTES;
use crate::console::tests::harness::waiting;
use crate::model::{Run, RunId};

fn utf16_big_endian(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect()
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    reading_fixture("utf16.txt").shows_rows(&["1 Plan: 1 to destroy.", ""]);
    reading("x.csv", utf16_big_endian("payee\tamount\r\nCafé\t€1\r\n")).shows("Café  │ €1");
}

#[test]
fn a_file_that_is_not_utf8_says_so_and_is_not_copied_altered() {
    let mut console = reading_fixture("windows-1252.csv");
    console.shows("This file is not UTF-8. From line 2,");
    console.lacks("…");
    console.shows("Caf\u{fffd} Nord │ \u{fffd}120");
    console.press("y");
    console.shows("save it instead");
}

#[test]
fn a_first_read_that_ends_inside_a_character_is_no_fault() {
    let text = "€😀".repeat(FIRST_BYTES / 4);
    for bytes in [
        text.clone().into_bytes(),
        utf16_big_endian(&format!("a{text}")),
    ] {
        let start = artifact::open("x", bytes[..FIRST_BYTES].to_vec(), bytes.len() as u64);
        assert!(start.partial && start.summary.is_empty());
        assert!(!start.readable.unwrap().text.contains('\u{fffd}'));
        reading("x", bytes).lacks("This file is not");
    }
}

#[test]
fn json_on_one_line_is_indented_and_can_be_seen_as_written() {
    let mut console = reading_fixture("plan.json");
    console.search_for("delete");
    console.shows_rows(&["64           \"delete\"", "65         ],"]);
    console.press("v");
    console.shows("1 {\"format_version\":\"1.2\",\"resource_changes\":");
}

#[test]
fn indenting_json_changes_only_its_white_space() {
    let console = reading("stdin", r#"{"z":1.10,"a":12E3456,"z":"\u0041 , {"}"#);
    console.shows_rows(&[
        "1 {",
        r#"2   "z": 1.10,"#,
        r#"3   "a": 12E3456,"#,
        r#"4   "z": "\u0041 , {""#,
        "5 }",
    ]);
    reading("x.json", r#"{"a": 1 2}"#).shows(r#"1 {"a": 1 2}"#);
}

#[test]
fn attempts_are_compared_as_the_viewer_reads_them() {
    let mut console = Console::with(&[]);
    console.change(|world| {
        let second = Run {
            attempt: 2,
            parent_job_id: Some(RunId("run-first".into())),
            ..waiting("second")
        };
        world.runs = vec![waiting("first"), second];
        world.attach("first", "plan", "Plan: 0 to destroy.\r\n");
        world.attach("second", "plan", fixture("utf16.txt"));
        world.attach("first", "same", "a");
        world.attach("second", "same", "\u{feff}a");
        world.attach("first", "pay", "a");
        world.attach("second", "pay", fixture("windows-1252.csv"));
        let gate = world.runs[0].gate.take().unwrap();
        world.decided.push(*gate);
    });
    console.press("f [ [");
    console.shows("+Plan: 1 to destroy.");
    console.shows("has the same text, saved in another encoding");
    console.shows("it is not UTF-8");
}
