use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::allow;
use crate::support::{Project, Ran, text};

fn settings(folder: &Project, name: &str) -> Value {
    folder.read(name).parse().unwrap()
}

#[test]
fn installing_keeps_everything_else_can_be_repeated_and_is_undone() {
    let project = Project::new();
    let home = project.beside("home");
    for (name, file, event, timeout) in [
        (
            "claude",
            ".claude/settings.json",
            "PermissionRequest",
            86_400,
        ),
        ("codex", ".codex/hooks.json", "PermissionRequest", 86_400),
        ("gemini", ".gemini/settings.json", "BeforeTool", 86_400_000),
    ] {
        let own = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "lint hook claude"}]});
        let before = json!({"zoom": 1.50, "hooks": {event: [own], "Other": []}, "alpha": true});
        home.write(file, format!("\u{feff}{before:#}\n").replace('\n', "\r\n"));

        let ran = project.run(&["hook", "install", name]);
        assert!(
            ran.stdout.contains(&format!("holdpoint hook {name}")),
            "{}",
            ran.stderr
        );
        let installed = settings(&home, file);
        assert_eq!(installed["hooks"][event][0], own);
        assert_eq!(installed["hooks"][event][1]["hooks"][0]["timeout"], timeout);
        assert_eq!(project.json(&["hook", "install", name])["changed"], false);

        project.json(&["hook", "install", name, "--as", "bob"]);
        assert_eq!(
            settings(&home, file)["hooks"][event]
                .as_array()
                .unwrap()
                .len(),
            2
        );
        project.json(&["hook", "uninstall", name]);
        assert_eq!(home.read(file), format!("{before:#}\n"));
        assert_eq!(project.json(&["hook", "uninstall", name])["changed"], false);
    }
}

#[test]
fn the_installed_command_works_from_any_folder_and_status_says_so() {
    let project = Project::new();
    let stored = project.with_flags(&["--store", "it's $a store"]);
    stored.json(&["rules", "add", "--allow", "make"]);
    stored.json(&["hook", "install", "codex", "--project"]);
    let status = |field: &str| project.json(&["hook", "status"])[1][field].take();
    assert_eq!(
        [status("installed"), status("last_called")],
        [json!(true), Value::Null]
    );
    assert_eq!(project.json(&["hook", "status"])[0]["installed"], false);

    let installed = settings(&project, ".codex/hooks.json");
    let command = text(&installed["hooks"]["PermissionRequest"][0]["hooks"][0]["command"]);
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", command])
        .current_dir("/")
        .env_clear()
        .env("HOME", project.beside("home").dir());
    let mut hook = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    write!(
        hook.stdin.take().unwrap(),
        "{}",
        project.shell_request("make")
    )
    .unwrap();
    assert_eq!(Ran::from(hook.wait_with_output().unwrap()).json(), allow());
    assert!(status("last_called").is_string());
}

#[test]
fn settings_that_cannot_be_understood_are_left_alone() {
    let project = Project::new();
    let home = project.beside("home");
    for content in [
        "// mine\n{}",
        "[]",
        r#"{"hooks": []}"#,
        r#"{"hooks": {"BeforeTool": {}}}"#,
    ] {
        home.write(".gemini/settings.json", content);
        let refusal = project.refused("INVALID_CONFIG", &["hook", "install", "gemini"]);
        assert!(text(&refusal["message"]).contains("settings.json"));
        assert_eq!(home.read(".gemini/settings.json"), content);
    }
}
