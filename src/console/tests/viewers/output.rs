use ratatui::style::{Color, Modifier};
use serde_json::json;

use super::{Console, fixture, reading, reading_fixture};
use crate::console::effect::{Effect, TerminalEffect};
use crate::console::tests::scripted::World;
use crate::console::text::diff;
use crate::console::theme::Theme;
use crate::model::{ChunkKind, TraceEntry};

#[test]
fn a_coloured_plan_has_its_colours_and_can_be_seen_as_written() {
    let mut console = reading_fixture("coloured-plan.txt");
    console.shows_rows(&[
        "1   # store.orders will be destroyed",
        "2   - resource \"store\" \"orders\" {}",
    ]);
    let destroyed = console.cell_of("destroyed");
    assert_eq!(
        (destroyed.fg, destroyed.modifier),
        (Color::Red, Modifier::BOLD)
    );
    assert_eq!(console.cell_of("resource").fg, Color::Reset);
    console.shows("(v: as written)");
    console.press("v");
    console.shows("will be ␛[1m␛[31mdestroyed␛[0m");
}

#[test]
fn the_pager_gets_no_codes_but_a_copy_is_as_written() {
    let mut console = reading("log", "\x1b[31ma\rb");
    console.noted.clear();
    console.press("o y");
    assert!(matches!(&console.noted[..], [
        Effect::Terminal(TerminalEffect::Page(paged)),
        Effect::Terminal(TerminalEffect::Copy(copied)),
    ] if paged.text == "a\nb" && copied == "\x1b[31ma\rb"));
}

#[test]
fn colours_come_from_the_theme_and_no_color_leaves_only_weight() {
    let mut console = reading_fixture("coloured-plan.txt");
    console.app.theme = Theme::built_in("light").unwrap();
    assert_eq!(
        console.cell_of("destroyed").fg,
        Color::Rgb(0xc0, 0x26, 0x2d)
    );
    console.app.theme = Theme::colourless().unwrap();
    let destroyed = console.cell_of("destroyed");
    assert_eq!(
        (destroyed.fg, destroyed.modifier),
        (Color::Reset, Modifier::BOLD)
    );
}

#[test]
fn every_way_to_ask_for_a_colour_gives_a_legible_one() {
    let cases = [
        ("92", Color::Green),
        ("38;5;196", Color::Red),
        ("38:5:12", Color::Blue),
        ("38;2;0;0;40", Color::Blue),
        ("37;41", Color::Red),
        ("31;41", Color::Red),
        ("31;39", Color::Reset),
        ("8", Color::Reset),
        ("30;40", Color::Reset),
        ("97", Color::Reset),
        ("38;5;232", Color::Reset),
        ("38;2;250;250;247", Color::Reset),
    ];
    for (code, colour) in cases {
        let cell = reading("log", format!("\x1b[{code}mwipe\x1b[m")).cell_of("wipe");
        assert_eq!((cell.fg, cell.bg), (colour, Color::Reset), "{code}");
        assert!(!cell.modifier.contains(Modifier::HIDDEN));
    }
}

#[test]
fn a_style_carries_across_lines_and_a_search_matches_across_codes() {
    let filler = "kept\n".repeat(40_000);
    let mut console = reading(
        "log",
        format!("\x1b[32m{filler}last will be \x1b[1;31m\x1b[Kdestroyed\n{filler}"),
    );
    console.search_for("will be destroyed");
    console.shows("40001 last will be destroyed");
    assert_eq!(console.cell_of("last").fg, Color::Green);
}

#[test]
fn each_state_of_a_progress_line_has_a_row_and_other_controls_are_marks() {
    let mut console = reading_fixture("progress.log");
    console.shows_rows(&["1 copying   0%", "copying   5%"]);
    console.press("G");
    console.shows_rows(&["copying 100%", "2 copied 3 files"]);
    let console = reading(
        "run.log",
        "rm -rf /\r\x1b[2Kls\r\r\n\x1b[1Aup\x08\x1b]8;;x\x07",
    );
    console.shows_rows(&["1 rm -rf /", "ls", "2 ␛[1Aup␈␛]8;;x␇"]);
    // To a shell this is one comment.
    reading("run.sh", "# first\r./backup.sh\n").shows("1 # first␍./backup.sh");
}

#[test]
fn inputs_logs_outputs_and_transcripts_read_like_artifacts() {
    let output = String::from_utf8(fixture("coloured-plan.txt")).unwrap() + "rm -rf /\rls\n";
    type Place<'a> = &'a dyn Fn(&mut World);
    let places: [(&str, Place); 5] = [
        ("f", &|world| {
            world.gate("one").inputs = json!({"plan": output}).into()
        }),
        ("f ] ]", &|world| {
            world.say(0, ChunkKind::ToolResult, &output)
        }),
        ("f ] ]", &|world| world.say(0, ChunkKind::Text, &output)),
        ("f [ [ [", &|world| {
            world.trace.push(TraceEntry {
                log: Some(output.clone()),
                ..TraceEntry::default()
            })
        }),
        ("f [ [ [", &|world| {
            world.trace.push(TraceEntry {
                data: json!({"output": output}).into(),
                ..TraceEntry::default()
            })
        }),
    ];
    for (keys, place) in places {
        let mut console = Console::with(&["one"]);
        console.change(place);
        console.press(keys);
        console.shows("store.orders will be destroyed");
        console.shows_rows(&["rm -rf /", "ls"]);
        assert_eq!(console.cell_of("destroyed").fg, Color::Red);
    }
}

#[test]
fn a_value_is_quoted_where_it_would_read_as_another() {
    let mut console = Console::with(&["one"]);
    console.change(|world| world.gate("one").inputs = json!({"a": "prod ", "b": "\x1b[8m"}).into());
    console.press("f");
    console.shows_rows(&["a  \"prod \"", "b  \"\\u001b[8m\""]);
}

#[test]
fn a_style_carries_on_in_a_long_streamed_result() {
    let mut console = Console::with(&["one"]);
    console.press("f ] ]");
    console.change(|world| {
        world.say(
            0,
            ChunkKind::ToolResult,
            &format!("\x1b[31m{}\x1b[", "x".repeat(5_000)),
        );
        world.say(0, ChunkKind::ToolResult, "1mstill red");
    });
    console.lacks("␛");
    assert_eq!(console.cell_of("still red").fg, Color::Red);
}

#[test]
fn a_comparison_drops_codes_unless_they_are_the_change() {
    let compare = |old, new| {
        diff::coloured(&crate::model::text::diff(old, new), 0)
            .skip(1)
            .map(|line| line.text())
            .collect()
    };
    let cases: [(Vec<String>, &[&str]); 5] = [
        (
            compare("\x1b[32madd\x1b[0m\n", "\x1b[31mdestroy\x1b[0m\n"),
            &["-add", "+destroy"],
        ),
        (
            compare("\x1b[32mx\n", "\x1b[31mx\n"),
            &["-␛[32mx", "+␛[31mx"],
        ),
        (compare("ls\n", "rm -rf /\rls\n"), &["-ls", "+rm -rf /␍ls"]),
        (compare("x\n", "x\r\n"), &["-x", "+x␍"]),
        (
            compare("x\n", "x"),
            &["-x", "+x", "\\ No newline at end of file"],
        ),
    ];
    for (shown, wanted) in cases {
        assert_eq!(shown, wanted);
    }
}
