use super::{reading, reading_fixture};

/// What stands under each heading of the table on the screen, without its spaces.
fn columns(screen: &str) -> Vec<String> {
    let mut columns = Vec::new();
    for row in screen.lines().filter(|row| row.matches('│').count() > 2) {
        let cells: Vec<_> = row.split('│').skip(1).collect();
        columns.resize(cells.len() - 1, String::new());
        for (column, cell) in columns.iter_mut().zip(cells) {
            column.push_str(&cell.replace(' ', ""));
        }
    }
    columns
}

#[test]
fn a_wide_table_wraps_inside_its_cells_or_scrolls() {
    let mut console = reading_fixture("wide.md");
    let screen = console.screen();
    assert_eq!(columns(&screen)[0], "Servicebilling-gatewaysearch-indexer");
    assert_eq!(columns(&screen)[7], "Riskdropstrafficnone");
    console.shows("│OPS-10412│");
    console.shows("│ search- │");
    let dividers = |row: &str| {
        row.chars()
            .enumerate()
            .filter(|(_, c)| "│┼".contains(*c))
            .map(|(at, _)| at)
            .collect()
    };
    let mut places: Vec<Vec<_>> = screen
        .lines()
        .map(dividers)
        .filter(|places: &Vec<_>| places.len() > 2)
        .collect();
    places.dedup();
    assert_eq!(places.len(), 1, "{screen}");
    console.press("w right right right right right right");
    console.shows("OPS-10412 │ drops traffic");
}

#[test]
fn a_title_stands_above_its_table() {
    let console = reading_fixture("title-row.csv");
    console.shows_rows(&["Payments, March", "", "payee │ amount  │ currency"]);
    console.shows("North │ 1200,50 │ EUR");
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let texts = [
        "payee,amount\n\"Nord, A\",\"1,5\"\n,\n,\n \n",
        "\u{feff}March,\r\n,\r\npayee,amount\r\n\r\n\"Nord, A\",\"1,5\"\r\n",
        "sep=;\npayee;amount\nNord, A;1,5",
        "payee;amount\rNord, A;1,5\r",
        "\"payee\"\t\"amount\"\n\"Nord, A\"\t\"1,5\"\n",
    ];
    for text in texts {
        reading("PAY.CSV", text).shows_rows(&[
            "payee   │ amount",
            "────────┼───────",
            "Nord, A │ 1,5",
            "",
        ]);
    }
}

#[test]
fn a_sheet_that_would_mislead_is_shown_as_written_with_the_reason() {
    let console = reading_fixture("ragged.csv");
    console.shows("The heading has 2 cells, but there are more or fewer on lines 2, 3 and 4.");
    console.shows("A quote is not closed, or has text after it, on line 4.");
    console.shows_rows(&["2 North,1,200", "3 South", "4 \"East,40", "5 West,55"]);
    reading("x.csv", "a,b\r\n\r\n1,\"x\r\n2,y\r\n").shows("has text after it, on line 3.");
    reading("x.tsv", "a\tb\n\"Big\" Joe\t1\n").shows("2 \"Big\" Joe");
    reading("x.csv", "amount\n1,200\n3,400\n").shows_rows(&["1 amount", "2 1,200"]);
}

#[test]
fn the_end_of_a_very_long_cell_is_not_lost() {
    let cell = "x".repeat(10_000) + "END";
    for (name, text) in [
        ("x.csv", format!("a,b\n1,{cell}\n")),
        ("x.md", format!("a|b\n-|-\n1|{cell}\n")),
    ] {
        let mut console = reading(name, text);
        console.press("G");
        console.shows("END");
    }
}

#[test]
fn a_long_value_does_not_push_its_row_under_other_headings() {
    let console = reading(
        "x.csv",
        format!("why,amount\n{}end,9\n", "word ".repeat(12)),
    );
    assert_eq!(
        columns(&console.screen()),
        [format!("why{}end", "word".repeat(12)), "amount9".into()]
    );
    console.shows("word word     │      9");
}
