use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::*;
use crate::model::PermissionRequest;
use crate::parser_tests::{jumble, seeded};
use RuleAnswer::{Allow, Deny};

fn rule(answer: RuleAnswer, pattern: &str) -> RuleTerms {
    let (pattern, tool) = match pattern.strip_prefix("tool ") {
        Some(tool) => (None, Some(tool.into())),
        None => (Some(pattern.into()), None),
    };
    RuleTerms {
        answer,
        pattern,
        tool,
        ..RuleTerms::default()
    }
}

fn in_shop(terms: RuleTerms) -> RuleTerms {
    RuleTerms {
        folder: Some("/shop".into()),
        ..terms
    }
}

fn request(tool: &str, cwd: &str, files: &[&str]) -> PermissionRequest {
    PermissionRequest {
        tool: tool.into(),
        cwd: cwd.into(),
        conversation: "c1".into(),
        files: files.iter().map(|file| file.to_string()).collect(),
        ..PermissionRequest::default()
    }
}

fn ask(
    terms: &[RuleTerms],
    request: &PermissionRequest,
    command: &str,
    needs_person: bool,
) -> Option<RuleAnswer> {
    let as_rule = |terms: &RuleTerms| Rule {
        id: "r".into(),
        by: "ana".into(),
        at: Time(0),
        terms: terms.clone(),
    };
    let rules: Vec<_> = terms.iter().map(as_rule).collect();
    let call = &request.tool_call(json!({"command": command}).into());
    let question = Question {
        request,
        call,
        needs_person,
    };
    answering_rules(&rules, &question)
        .first()
        .map(|rule| rule.terms.answer)
}

fn answer(terms: &[RuleTerms], command: &str) -> Option<RuleAnswer> {
    ask(terms, &request("Bash", "/shop/src", &[]), command, false)
}

#[test]
fn a_script_is_allowed_only_if_it_is_plain_and_each_part_is() {
    let rules = [
        rule(Allow, "cargo test"),
        rule(Allow, "tail"),
        rule(Allow, "git commit"),
    ];
    for allowed in [
        "cargo test",
        "  cargo   test --lib -- --skip=slow src/a.rs\n",
        "'cargo' \"test\"",
        "cargo test && cargo test | tail -5; tail a || tail b",
        "cargo test &&\n  tail -n 3 naïve.log",
        "git commit -m 'one; two && $(three)\nfour' HEAD~1",
    ] {
        assert_eq!(answer(&rules, allowed), Some(Allow), "{allowed}");
    }
    for asked in [
        "",
        "cargo",
        "cargo testing",
        "Cargo test",
        "./cargo test",
        "cargo 'test x'",
        "sudo cargo test",
        "cargo test; rm a",
        "cargo test | sh",
        "cargo test\nrm a",
        "cargo test\rrm a",
        "cargo test &",
        "cargo test & tail",
        "tail | tail | tail\nrm a",
        "tail | tail | tail a\nrm -rf b && tail",
        "cargo test > a",
        "cargo test 2>&1",
        "cargo test < a",
        "cargo test <<< a",
        "cargo test <<E\na\nE",
        "> a cargo test",
        "cargo test $(rm a)",
        "cargo test `rm a`",
        "cargo test \"$(rm a)\"",
        "cargo test <(rm a)",
        "cargo test $A",
        "cargo test $'a'",
        "cargo test *",
        "cargo test {a,b}",
        "cargo test a\\ b",
        "cargo test \\\n; rm a",
        "cargo test # note",
        "cargo test 'open",
        "RUSTC=evil cargo test",
        "A=1; cargo test",
        "(cargo test)",
        "{ cargo test; }",
        "! cargo test",
        "cargo test |& tail",
        "if cargo test; then tail; fi",
        "tail() { rm a; }; tail",
        "cargo test &&",
        "cargo\u{a0}test",
        "cargo test\0",
        "cargo test {\u{10ffff}",
    ] {
        assert_eq!(answer(&rules, asked), None, "{asked:?}");
    }
    assert_eq!(
        answer(&rules, &format!("tail {}", "a".repeat(20_000))),
        None
    );
}

#[test]
fn a_denial_wins_and_reaches_any_part() {
    let rules = [
        rule(Allow, "tool Bash"),
        rule(Deny, "git push"),
        rule(Deny, "rm"),
    ];
    for denied in [
        "git push -f",
        "ls && git push",
        "/bin/rm a",
        "A=1 rm a > b",
        "echo $(rm a)",
        "'rm' *",
    ] {
        assert_eq!(answer(&rules, denied), Some(Deny), "{denied}");
    }
    assert_eq!(answer(&rules, "git status; echo rm"), Some(Allow));
    assert_eq!(answer(&rules, "ls > a"), None);
}

#[test]
fn no_rule_allows_holdpoints_own_commands() {
    let rules = [rule(Allow, "tool Bash"), rule(Allow, "env")];
    for own in [
        "holdpoint approve g1",
        "/usr/bin/holdpoint rules add",
        "ls; hold'point' gates",
        "env holdpoint",
        "sh -c 'x;holdpoint approve g1'",
        "HoldPoint approve g1",
    ] {
        assert_eq!(answer(&rules, own), None, "{own}");
    }
    assert_eq!(
        answer(&rules, "cat holdpoint.toml /src/holdpoint/README"),
        Some(Allow)
    );
    assert_eq!(
        rule(Allow, "holdpoint gates")
            .check(Time(0))
            .unwrap_err()
            .code,
        Code::NotAllowed
    );
    assert_eq!(rule(Deny, "holdpoint").check(Time(0)), Ok(()));
}

#[test]
fn a_rule_keeps_to_its_folder_and_its_conversation() {
    let rules = [in_shop(rule(Allow, "make")), rule(Allow, "cd")];
    for (cwd, expected) in [
        ("/shop", Some(Allow)),
        ("/shop/a", Some(Allow)),
        ("/shopping", None),
        ("/shop/../etc", None),
    ] {
        assert_eq!(
            ask(&rules, &request("Bash", cwd, &[]), "make", false),
            expected,
            "{cwd}"
        );
    }
    assert_eq!(answer(&rules, "cd /etc && make"), None);
    for (id, expected) in [("c1", Some(Allow)), ("c2", None)] {
        let terms = RuleTerms {
            conversation: Some(id.into()),
            ..rule(Allow, "make")
        };
        assert_eq!(answer(&[terms], "make"), expected);
    }
}

#[test]
fn a_rule_for_a_tool_covers_only_files_known_to_be_in_its_folder() {
    let edit = |terms: RuleTerms, files: &[&str]| {
        ask(&[terms], &request("Edit", "/shop", files), "", false)
    };
    let allow = || in_shop(rule(Allow, "tool edit"));
    assert_eq!(edit(allow(), &["/shop/a.rs"]), Some(Allow));
    for files in [
        &["/shop/a.rs", "/etc/b"][..],
        &["a.rs"],
        &["/shop/.claude/settings.json"],
        &["/shop/.git/hooks/x"],
    ] {
        assert_eq!(edit(allow(), files), None, "{files:?}");
    }
    let deny = RuleTerms {
        folder: Some("/etc".into()),
        ..rule(Deny, "tool Edit")
    };
    assert_eq!(edit(deny, &["/etc/b"]), Some(Deny));
    // Another tool's `command` is not a shell's.
    let other = request("mcp__db__run", "/shop", &[]);
    assert_eq!(ask(&[rule(Allow, "make")], &other, "make", false), None);
}

#[test]
fn a_request_that_needs_a_person_can_only_be_denied() {
    let request = request("Bash", "/shop", &[]);
    assert_eq!(ask(&[rule(Allow, "make")], &request, "make", true), None);
    assert_eq!(
        ask(&[rule(Deny, "make")], &request, "make", true),
        Some(Deny)
    );
}

#[test]
fn a_rule_that_could_never_apply_is_refused() {
    let relative = RuleTerms {
        folder: Some("shop".into()),
        ..rule(Allow, "make")
    };
    let expired = RuleTerms {
        until: Some(Time(5)),
        ..rule(Allow, "make")
    };
    for (terms, cause) in [
        (RuleTerms::default(), "needs a pattern"),
        (rule(Allow, ""), "one plain command"),
        (rule(Allow, "cargo *"), "one plain command"),
        (rule(Deny, "a && b"), "one plain command"),
        (relative, "whole path"),
        (expired, "expired"),
    ] {
        let refusal = terms.check(Time(5)).unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
    }
}

#[test]
fn the_suggested_pattern_is_no_wider_than_a_subcommand() {
    for (command, pattern) in [
        ("cargo test --lib", Some("cargo test")),
        ("rm -rf build", Some("rm -rf build")),
        ("bash 'my script.sh'", Some("bash 'my script.sh'")),
        ("rm ''", Some("rm ''")),
        ("'my tool' run", Some("'my tool' run")),
        ("make && ls", None),
        ("ls > a", None),
        ("holdpoint gates", None),
    ] {
        assert_eq!(suggested_pattern(command).as_deref(), pattern, "{command}");
    }
}

const SHELL: &[&str] = &[
    " ", " ", " ", "\t", "\n", "\r", ";", "&&", "||", "|", "&", "'", "\"", "\\", "$", "`", "(",
    ")", "{", "}", "<", ">", "#", "*", "=", "!", "-", "rm", "a", "1", "''", "\"x y\"", "if", "<<",
    "[", "]",
];
const OPERATORS: &[&str] = &[
    ";", "&&", "||", "|", "|&", "&", "\n", ">", ">>", "<", "<<", "<<<", "&>", "$(", "`", "<(", ">(",
];

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn nothing_added_with_an_operator_stays_allowed(
        allowed in select(&["cargo test", "cargo test -q 'a b'", "cargo test | cargo test | cargo test x"][..]),
        gap in select(&["", " "][..]),
        operator in select(OPERATORS),
        added in jumble(SHELL),
        comes_first in any::<bool>(),
    ) {
        let rules = [rule(Allow, "cargo test")];
        prop_assert_eq!(answer(&rules, allowed), Some(Allow));
        prop_assume!(!added.trim_matches([' ', '\t', '\n', ';']).is_empty());
        let script = match comes_first {
            true => format!("{added}{gap}{operator}{gap}{allowed}"),
            false => format!("{allowed}{gap}{operator}{gap}{added}"),
        };
        prop_assert_eq!(answer(&rules, &script), None, "{:?}", script);
    }
}

/// Mostly plain, so that a good share of them reach the comparison with bash.
fn likely_script() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        8 => select(&[" a", " -b", " 1", " x=y", " 'p q'", "\"r;s\"", "''", " 'u\nv'", " +", " %", ",", " é", " ==", " --"][..]),
        4 => select(&["; cmd", " && cmd", " | cmd", "|cmd", "\ncmd", "\n\n cmd", " |\ncmd"][..]),
        1 => select(SHELL),
    ];
    vec(part, 0..10).prop_map(|parts| format!("cmd {}", parts.concat()))
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn bash_runs_exactly_the_commands_that_a_plain_script_is_read_as(text in likely_script()) {
        let script = shell::parse(&text);
        if !script.is_plain || text.contains("||") || script.commands.iter().any(|words| words[0] != "cmd") {
            return Ok(());
        }
        // With no PATH, anything but `cmd` is an error. The parts of a pipeline run at once, so each writes once.
        let folder = tempfile::tempdir().unwrap();
        let program = format!("PATH=; cmd() {{ printf -v all '%s\\1' cmd \"$@\"; printf '%s\\2' \"${{all//$'\\n'/N}}\" >&2; }}\n{text}");
        let ran = std::process::Command::new("bash").args(["-c", &program]).current_dir(&folder).output().unwrap();
        let said = String::from_utf8(ran.stderr).unwrap();
        let mut by_bash: Vec<_> = said.split_terminator('\x02').collect();
        let spell = |words: &Vec<String>| words.join("\x01").replace('\n', "N") + "\x01";
        let mut by_us: Vec<_> = script.commands.iter().map(spell).collect();
        by_bash.sort();
        by_us.sort();
        prop_assert_eq!(by_bash, by_us, "{:?}", text);
    }
}
