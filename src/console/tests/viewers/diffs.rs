use ratatui::style::Color;

use super::{fixture, reading, reading_fixture};
use crate::parser_tests::{jumble, seeded};

#[test]
fn a_coloured_diff_reads_as_the_plain_one_whatever_it_is_called() {
    for name in ["coloured.diff", "stdin"] {
        let console = reading(name, fixture("coloured.diff"));
        console.shows_rows(&["1 file  +1 -1", "+1 -1      app.conf", ""]);
        console.shows_rows(&["-port=80", "+port=8080", "host=a"]);
    }
}

#[test]
fn files_are_listed_by_their_real_names_however_the_diff_was_saved() {
    let clean = String::from_utf8(fixture("names.diff")).unwrap();
    for text in [
        clean.clone(),
        format!("\u{feff}\r\n{}\r\n", clean.replace('\n', "\r\n")),
    ] {
        let mut console = reading("NAMES.DIFF", text);
        console.shows_rows(&[
            "4 files  +1 -1",
            "logo v2.png (binary)",
            "old name.txt renamed new name.txt",
            "run me.sh (mode: executable)",
            "+1 -1      résumé.txt",
            "",
        ]);
        console.press("G");
        console.shows_rows(&["-one", "+two"]);
    }
}

#[test]
fn every_kind_of_header_is_listed() {
    let cases = [
        (
            "diff --git a/x b/x\nnew file mode 120000\n\
             --- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+/etc\n",
            "+1 -0      x (new, mode: symbolic link)",
        ),
        (
            "diff --git a/x y b/x y\ndeleted file mode 100644\nindex e69de29..0000000\n",
            "x y (deleted)",
        ),
        (
            "diff --git a/x b/y\nsimilarity index 100%\ncopy from x\ncopy to y\n",
            "x copied to y",
        ),
        (
            "diff --git a/x b/x\nindex 1..2 100644\n\
             GIT binary patch\nliteral 1\nIcmZPo000310RR91\n\n",
            "x (binary)",
        ),
        (
            "diff -u old/x new/x\n--- old/x\t2026-01-01\n+++ new/x\t2026-01-02\n\
             @@ -1 +1 @@\n-a\n+b\n",
            "+1 -1      old/x → new/x",
        ),
        (
            "diff --cc x\nindex 1,2..3\n--- a/x\n+++ b/x\n@@@ -1,1 -1,1 +1,1 @@@\n- a\n -b\n++c\n",
            "+1 -2      x",
        ),
        ("--- a/x\n+++ b/x\n@@ ... @@\n-a\n+b\n", "+1 -1      x"),
        ("Only in new: secret\n", "Only in new: secret"),
    ];
    for (diff, listed) in cases {
        reading("change.patch", diff).shows_rows(&[listed, ""]);
    }
}

#[test]
fn nothing_outside_a_hunk_counts_or_is_coloured_as_a_change() {
    let mut console = reading("stdin", fixture("mailed.patch"));
    console.shows_rows(&["1 file  +0 -1", "+0 -1      q.sql", ""]);
    console.press("G");
    assert_eq!(console.cell_of("--- keep").fg, Color::Red);
    assert_eq!(console.cell_of("--  ").fg, Color::Reset);
}

#[test]
fn a_hunk_that_is_cut_short_or_runs_on_is_pointed_out() {
    for hunk in ["@@ -1,3 +1,3 @@\n-a\n+b", "@@ -1 +1 @@\n-a\n+b\n+c\n"] {
        let console = reading("x.diff", format!("--- a/x\n+++ b/x\n{hunk}"));
        console.shows("A hunk of x is not the length that its @@ line gives.");
        console.shows_rows(&["-a", "+b"]);
    }
}

#[test]
fn a_change_that_has_no_shape_gets_a_mark() {
    reading_fixture("line-ends.diff").shows_rows(&["-port=80", "-host=a", "+port=80␍", "+host=a␍"]);
    let header = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n";
    let console = reading(
        "x.diff",
        format!("{header}-\tmake\n-a b\n+    make \n+a\u{a0}b\r-c\n"),
    );
    console.shows_rows(&["-→   make", "-a b", "+    make·", "+a⍽b␍-c"]);
    reading("x.diff", format!("{header} a\n-\x1b[32mb\n+\x1b[31mb\n"))
        .shows("Changed lines hold colour codes");
}

const DIFF: &[&str] = &[
    "\n",
    "\n",
    "\r\n",
    "diff --git a/x b/x\n",
    "--- a/x\n",
    "+++ b/x\n",
    "@@ -1,2 +1,2 @@\n",
    "@@ -",
    "@@@ ",
    " +",
    " @@",
    ",",
    "+",
    "-",
    " ",
    "\\ No newline at end of file\n",
    "\"a/\\303",
    "rename from ",
    "Binary files ",
    "\x1b[31m",
    "\t",
    "é",
    "99999999999999999999",
];

proptest::proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_text_can_be_read_as_a_diff_to_its_last_line(text in jumble(DIFF)) {
        let start = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n";
        // A NUL would make it a binary file.
        let text = text.replace('\0', "");
        let mut console = reading("change.diff", format!("{start}{text}\n\x1b[0m\n+the-end\n"));
        console.press("G");
        console.shows("the-end");
    }
}
