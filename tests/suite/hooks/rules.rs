use serde_json::json;

use super::{allow, audit, deny, recorded, reply, user_store, waiting};
use crate::support::{Project, gate_id, text};

#[test]
fn a_rule_answers_until_it_is_removed_and_all_of_that_is_audited() {
    let project = Project::new();
    let rule = project.json(&[
        "rules",
        "add",
        "--allow",
        "cargo test",
        "--folder",
        ".",
        "--expires",
        "today",
    ]);
    let id = text(&rule["id"]);
    assert!(text(&rule["until"]).ends_with("T00:00:00Z"));
    assert_eq!(project.json(&["rules", "list"]), json!([rule]));
    let event = project.shell_request("cargo test --lib");
    assert_eq!(reply(project.by("bob").hook(&["codex"], &event)), allow());

    let elsewhere = project.beside("other");
    elsewhere.write("holdpoint.toml", "");
    let _not_here = elsewhere.hook(&["codex"], elsewhere.shell_request("cargo test"));
    let _not_plain = project.hook(&["codex"], project.shell_request("cargo test > out"));
    let [_, _] = waiting(&project);
    project.json(&["rules", "remove", &id[..6]]);
    project.refused("NOT_FOUND", &["rules", "remove", id]);
    let _no_rule = project.hook(&["codex"], &event);
    let [_, _, _] = waiting(&project);

    let mut lines = audit(&user_store(&project));
    lines.retain(|line| line["kind"] != "run_started");
    let summary: Vec<_> = lines
        .iter()
        .map(|line| json!([line["kind"], line["actor"], line["by"]]))
        .collect();
    assert_eq!(
        json!(summary),
        json!([
            ["rule_added", "person", "alice"],
            ["decision", "rule", "alice"],
            ["rule_removed", "person", "alice"]
        ])
    );
    assert_eq!(lines[1]["title"], "cargo test --lib");
    assert!(text(&lines[1]["comment"]).contains(id));
}

#[test]
fn a_denial_wins_and_tells_the_model_why() {
    let project = Project::new();
    project.json(&["rules", "add", "--allow", "git"]);
    let rule = project.json(&[
        "rules",
        "add",
        "--deny",
        "git push",
        "-m",
        "Open a pull request.",
    ]);
    let why = format!(
        "Open a pull request. (rule {}: deny `git push` anywhere)",
        text(&rule["id"])
    );
    let event = project.shell_request("git add . && git push");
    assert_eq!(reply(project.hook(&["claude"], event)), deny(&why));
    project.refused(
        "NOT_ALLOWED",
        &["rules", "add", "--allow", "holdpoint approve"],
    );
    project.refused("INVALID_PARAMS", &["rules", "add", "--allow"]);
}

#[test]
fn a_rule_for_a_folder_trusts_neither_a_patchs_relative_path_nor_a_link_that_leads_out() {
    let project = Project::new();
    for tool in ["Write", "apply_patch", "mcp__desk__stamp"] {
        project.json(&["rules", "add", "--allow", "--tool", tool, "--folder", "."]);
    }
    let write = |name| {
        project.request(
            "Write",
            json!({"file_path": project.path(name), "content": "a"}),
        )
    };
    assert_eq!(reply(project.hook(&["claude"], write("new/file"))), allow());
    assert_eq!(
        reply(project.hook(
            &["codex"],
            recorded(&project, "codex-PermissionRequest-mcp")
        )),
        allow()
    );
    std::os::unix::fs::symlink("..", project.path("up")).unwrap();
    let _link = project.hook(&["claude"], write("up/file"));
    let _patch = project.hook(
        &["codex"],
        recorded(&project, "codex-PermissionRequest-write"),
    );
    let [_, _] = waiting(&project);
}

#[test]
fn a_rule_covers_no_more_than_it_seems_to_and_a_title_hides_no_argument() {
    let project = Project::new();
    project.json(&["rules", "add", "--allow", "make"]);
    for tool in ["Read", "Write", "Glob", "mcp__fs__copy"] {
        project.json(&["rules", "add", "--allow", "--tool", tool, "--folder", "."]);
    }
    project.json(&[
        "rules", "add", "--deny", "--tool", "Read", "--folder", "/usr", "-m", "No.",
    ]);
    let ask = |tool, input| project.hook(&["claude"], project.request(tool, input));
    assert_eq!(
        reply(ask("Read", json!({"file_path": project.path("a")}))),
        allow()
    );
    let denied = reply(ask("Read", json!({"file_path": "/usr/a"})));
    assert_eq!(denied["hookSpecificOutput"]["decision"]["behavior"], "deny");
    let in_sandbox = json!({"command": "make", "timeout": 5, "dangerouslyDisableSandbox": false});
    assert_eq!(reply(ask("Bash", in_sandbox)), allow());

    project.write("cfg/settings.json", "{}");
    std::os::unix::fs::symlink("cfg", project.path(".claude")).unwrap();
    let write = |path| ("Write", json!({"file_path": path, "content": "a"}));
    for ((tool, input), title) in [
        (("Read", json!({"file_path": "/etc/a"})), "Read /etc/a"),
        (("Glob", json!({"pattern": "../*"})), "Glob pattern: ../*"),
        (
            ("mcp__fs__copy", json!({"command": "cp", "to": ["~/a"]})),
            r#"mcp__fs__copy command: cp, to: ["~/a"]"#,
        ),
        (
            (
                "Bash",
                json!({"command": "make", "dangerouslyDisableSandbox": true}),
            ),
            "(dangerouslyDisableSandbox: true) make",
        ),
        (write(".claude/settings.json"), "Write cfg/settings.json"),
        (write(".mcp.json"), "Write .mcp.json"),
        (write("holdpoint.toml"), "Write holdpoint.toml"),
    ] {
        let hook = ask(tool, input);
        let [gate] = waiting(&project);
        assert_eq!(gate["title"], title);
        project.json(&["approve", gate_id(&gate)]);
        assert_eq!(reply(hook), allow());
    }
}
