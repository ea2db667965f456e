//! `holdpoint sources`.

use serde_json::json;

use super::{Faked, assert_says};
use crate::support::{Project, text};

fn config(project: &Project) -> String {
    std::fs::read_to_string(project.config_path("config.toml")).unwrap_or_default()
}

#[test]
fn adding_and_removing_keep_the_users_comments() {
    let (server, project) = (Faked::new(), Project::new().with_env("KEY", "test-bob"));
    project.write_config(
        "config.toml",
        "\u{feff}# mine\r\nmouse = false # quiet\r\n\r\n",
    );
    let added = project.json(&[
        "sources",
        "add",
        "prod",
        &format!("SwarmKit={},Token_Env=KEY,workspace=ws", server.url),
    ]);
    assert_eq!((&added["ok"], text(&added["user"])), (&json!(true), "bob"));
    let saved = config(&project);
    assert!(
        saved.contains(
            project
                .dir()
                .canonicalize()
                .unwrap()
                .join("ws")
                .to_str()
                .unwrap()
        ),
        "{saved}"
    );
    assert!(
        saved.contains("[sources.prod]\nkind") && !saved.contains("test-bob"),
        "{saved}"
    );
    let table = project.run(&["sources"]).stdout;
    assert!(
        table.contains("local") && table.contains("1.265.0"),
        "{table}"
    );

    project.refused(
        "INVALID_CONFIG",
        &["sources", "add", "prod", &format!("wf={}", server.url)],
    );
    assert_says(
        &project.refused("NOT_FOUND", &["sources", "remove", "prd"]),
        "did you mean `prod`",
    );
    assert_eq!(
        project.json(&["sources", "remove", "prod"]),
        json!({"removed": "prod"})
    );
    let left = config(&project);
    assert!(
        left.contains("# mine") && left.contains("false # quiet") && !left.contains("prod"),
        "{left}"
    );
}

#[test]
fn removing_the_first_table_keeps_the_files_heading() {
    let project = Project::new();
    project.write_config(
        "config.toml",
        "# my settings\n\n[sources.old]\nkind = 'wf'\n",
    );
    project.json(&["sources", "remove", "old"]);
    assert_eq!(config(&project).trim(), "# my settings");
}

#[test]
fn a_source_joins_a_table_written_inline() {
    let (server, project) = (Faked::new(), Project::new().with_env("KEY", "test-bob"));
    project.write_config("config.toml", "sources = {}\n");
    project.json(&[
        "sources",
        "add",
        "a.b",
        &format!("swarmkit={},token_env=KEY", server.url),
    ]);
    assert_eq!(project.json(&["sources"])[1]["name"], "a.b");
}

#[test]
fn each_source_is_checked_by_itself_and_any_failure_exits_1() {
    let (server, project) = (Faked::new(), Project::new());
    project.write_config("config.toml", "[sources.broken]\nkind = 'swarmkat'\n");
    assert_eq!(
        project.json(&[
            "sources",
            "add",
            "keyless",
            &format!("swarmkit={}", server.url)
        ])["ok"],
        false
    );
    let ran = project.run(&["--json", "sources"]);
    let checked = ran.json();
    assert_eq!((ran.status, text(&checked[0]["user"])), (1, "alice"));
    assert_says(&checked[1]["error"], "did you mean `swarmkit`");
    assert_eq!(checked[2]["error"]["code"], "NOT_ALLOWED");
}

#[test]
fn bad_settings_are_refused_by_cause_and_never_saved_or_repeated() {
    let (server, project) = (Faked::new(), Project::new());
    let (url, host) = (&server.url, server.url.trim_start_matches("http://"));
    for (name, settings, cause) in [
        ("local", format!("wf={url}"), "name"),
        ("a=b", format!("wf={url}"), "name"),
        ("x", url.clone(), "key=value"),
        ("x", format!("wf={host}"), "http://"),
        ("x", format!("wf=http://me:hunter2@{host}"), "token_env"),
        ("x", format!("wf={url}/?key=hunter2"), "`?`"),
        ("x", format!("wf={url},token=hunter2"), "token_env"),
        (
            "x",
            format!("wf={url},token_env=hunter2-key"),
            "not the token",
        ),
        ("x", format!("wf={url},url={url}"), "only once"),
        ("x", format!("wf={url},timeout=soon"), "timeout"),
        (
            "x",
            format!("swarmkit={url},worksapce=."),
            "did you mean `workspace`",
        ),
        ("x", format!("swarmkit={url},workers=2"), "true or false"),
    ] {
        let error = project.refused("INVALID_CONFIG", &["sources", "add", name, &settings]);
        assert_says(&error["message"], cause);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
    project.refused(
        "NOT_ALLOWED",
        &["--read-only", "sources", "add", "x", &format!("wf={url}")],
    );
    assert_eq!(config(&project), "");
}
