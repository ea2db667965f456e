//! Seeded property tests of the parsers that we wrote. Those of diffs are with the console's tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::config::SourceSpec;
use crate::model::{Code, Filter, Run, Time, time};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Text made of a parser's own words and of any characters. Now and then a part comes 20,000 times,
/// so that a parser which takes more than linear time makes the test hang.
pub fn jumble(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    let part = prop_oneof![
        6 => select(words).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
        1 => any::<i64>().prop_map(|number| number.to_string()),
    ];
    let times = prop_oneof![100 => Just(1), 1 => Just(20_000)];
    let repeated = (vec(part, 1..4), times).prop_map(|(parts, times)| parts.concat().repeat(times));
    vec(repeated, 0..8).prop_map(|parts| parts.concat())
}

const FILTER: &[&str] = &[
    " ",
    " ",
    "!",
    "\"",
    "\"\"",
    ":",
    "mine",
    "overdue",
    "status:",
    "source:",
    "by:",
    "kind:",
    "workflow:",
    "correlation:",
    "wait",
    "İ",
    "ß",
    "\u{301}",
    "\0",
];
const DURATION: &[&str] = &[
    "1",
    "90",
    "0",
    ".",
    ",",
    "-",
    " ",
    "s",
    "m",
    "h",
    "d",
    "Days",
    "weeks",
    "mo",
    "P",
    "T",
    "ago",
    "e9",
    "99999999999999999999",
];
const SOURCE: &[&str] = &[
    "temporal=",
    "holdpoint=",
    "http://",
    "host",
    ":",
    "/",
    ",",
    "=",
    "?",
    "#",
    "@",
    "[::1]",
    "%",
    "name=",
    "timeout=",
    "5s",
    "token_env=",
    "token=",
    "url=",
    "kind=",
    " ",
];

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_text_is_a_filter_and_keeps_its_meaning_on_the_way_to_a_server(text in jumble(FILTER)) {
        let filter = Filter::parse(&text);
        let sent = Filter::parse(&filter.text_without_source());
        prop_assert!(sent.admits_source("whatever"));
        let run = Run { title: "wait for it".into(), ..Run::default() };
        let matches = |filter: &Filter| filter.matches_run(&run, &run.search_text(), Time(0));
        prop_assert!(matches(&sent) || !matches(&filter));
    }

    #[test]
    fn a_duration_is_refused_with_an_example_or_can_be_written_back(text in jumble(DURATION)) {
        match time::parse_duration(&text) {
            Ok(duration) => {
                prop_assert_eq!(time::parse_duration(&time::format_exact(duration)), Ok(duration));
                prop_assert!(Time::now().plus(duration) >= Time(0));
            }
            Err(why) => prop_assert!(why.ends_with("write it like 30s, 15m, 4h or 2d")),
        }
    }

    #[test]
    fn a_source_is_refused_or_has_a_plain_http_address(
        start in select(&["", "temporal=http://", "holdpoint=https://host"][..]),
        rest in jumble(SOURCE),
    ) {
        match SourceSpec::parse(&format!("{start}{rest}")) {
            Ok(source) => {
                let url = &source.url;
                prop_assert!(url.scheme().starts_with("http") && url.has_host());
                prop_assert!(url.password().or(url.query()).or(url.fragment()).is_none());
            }
            Err(refusal) => prop_assert_eq!(refusal.code, Code::InvalidConfig),
        }
    }
}
