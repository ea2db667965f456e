//! Where the store is, and what happens when it cannot be used.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use super::{ONE_GATE, column, items, mentions};
use crate::support::{Project, Ran, eventually, gate_id, run_id, text};

const DATABASE: &str = ".holdpoint/store.sqlite";

/// A waiting run, in a store that no process has open.
fn at_rest() -> (Project, serde_json::Value) {
    let project = Project::new();
    let run = project.start(ONE_GATE);
    eventually("the store to be closed", || {
        project.json(&["gates"]);
        (!project.path(&format!("{DATABASE}-wal")).exists()).then_some(())
    });
    (project, run)
}

/// The project's command, started through `sh -c script`.
fn through_shell(project: &Project, script: &str, args: &[&str]) -> Command {
    let (plain, mut shell) = (project.command(args), Command::new("/bin/sh"));
    shell
        .args(["-c", script])
        .arg(plain.get_program())
        .arg("--json")
        .args(args)
        .current_dir(project.dir());
    shell
        .env_clear()
        .envs(plain.get_envs().map(|(name, value)| (name, value.unwrap())));
    shell
}

#[track_caller]
fn store_error(ran: &Ran) -> String {
    let error = ran.json()["error"].take();
    assert_eq!(
        (ran.status, text(&error["code"])),
        (1, "STORE_ERROR"),
        "{error}"
    );
    format!("{} {}", error["message"], error["hint"])
}

#[test]
fn it_is_made_on_first_use_private_and_ignored_by_git() {
    let project = Project::new();
    assert_eq!(
        (project.json(&["gates"]), project.json(&["runs"])),
        (json!([]), json!([]))
    );
    assert!(!project.path(".holdpoint").exists());
    project.write("flow.yaml", ONE_GATE);
    let racers = [(); 8].map(|()| project.spawn(&["run", "flow.yaml"]));
    assert_eq!(racers.map(|racer| racer.finish().status), [4; 8]);
    assert_eq!(
        project
            .path(".holdpoint")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    assert_eq!(project.read(".holdpoint/.gitignore"), "*\n");
    project.write("deep/down/file", "");
    let below = project
        .command(&["--json", "gates"])
        .current_dir(project.path("deep/down"))
        .output()
        .unwrap();
    assert_eq!(items(&Ran::from(below).json()).len(), 8);
}

#[test]
fn a_named_store_leaves_the_users_own_files_alone() {
    let project = Project::new();
    let own = [".gitignore", "artifacts/report.pdf", "runs/monday/notes"];
    own.iter()
        .for_each(|file| project.write(&format!("work/{file}"), "mine"));
    let run = project.with_flags(&["--store", "work"]).start(ONE_GATE);
    let named = project.with_env("HOLDPOINT_STORE", "work");
    assert_eq!(
        named.json(&["answer", gate_id(&run)])["status"],
        "completed"
    );
    assert_eq!(named.json(&["prune", "--older-than", "0s"])["runs"], 1);
    assert_eq!(
        own.map(|file| project.read(&format!("work/{file}"))),
        ["mine"; 3]
    );
    assert!(!project.path(".holdpoint").exists());
}

#[test]
fn a_newer_or_damaged_store_is_refused_untouched() {
    for cause in ["newer holdpoint", "damaged"] {
        let (project, run) = at_rest();
        match cause {
            "damaged" => project.write(DATABASE, "not a database\n".repeat(999)),
            _ => project
                .database()
                .pragma_update(None, "user_version", 999)
                .unwrap(),
        }
        project.write("flow.yaml", format!("pins: [flow.yaml]\n{ONE_GATE}"));
        let state = || {
            (
                std::fs::read(project.path(DATABASE)).unwrap(),
                project.stored(""),
                project.stored("locks"),
            )
        };
        let before = state();
        for args in [
            &["gates"][..],
            &["run", "flow.yaml"],
            &["answer", gate_id(&run)],
            &["tick"],
            &["prune", "--older-than", "0s"],
        ] {
            mentions(&project.refused("STORE_ERROR", args)["message"], cause);
        }
        assert!(before == state(), "{cause}");
    }
}

#[test]
fn a_database_cut_short_is_called_damaged() {
    let (project, run) = at_rest();
    std::fs::File::options()
        .write(true)
        .open(project.path(DATABASE))
        .unwrap()
        .set_len(8_192)
        .unwrap();
    mentions(
        &project.refused("STORE_ERROR", &["answer", gate_id(&run)])["message"],
        "damaged",
    );
    assert_eq!(project.path(DATABASE).metadata().unwrap().len(), 8_192);
}

/// A limit on file size stands in for the full disk, which a test cannot make without privileges.
#[test]
fn a_disk_that_takes_no_more_refuses_the_answer_and_loses_nothing() {
    let project = Project::new();
    let run = project.start("steps: [{id: g, gate: input}, {id: ship, effect: echo ship >> log}]");
    project.write("big.json", json!("x".repeat(1 << 20)).to_string());
    let (answer, ask) = (
        ["answer", gate_id(&run), "--value", "@big.json"],
        ["run", "pinned.yaml"],
    );
    project.write("pinned.yaml", format!("pins: [big.json]\n{ONE_GATE}"));
    for args in [&answer[..], &ask] {
        let ran = through_shell(
            &project,
            r#"trap '' XFSZ; ulimit -f 900; exec "$0" "$@""#,
            args,
        )
        .output()
        .unwrap();
        assert!(store_error(&ran.into()).contains("space"));
    }
    assert_eq!(
        (project.json(&["runs"]), project.stored("artifacts").len()),
        (json!([run]), 0)
    );
    assert_eq!(
        (
            text(&project.json(&answer)["status"]),
            project.read("log").as_str()
        ),
        ("completed", "ship\n")
    );
}

#[test]
fn a_read_only_store_can_be_read_and_refuses_changes() {
    let (project, run) = at_rest();
    let shell = |script| {
        assert!(
            through_shell(&project, script, &[])
                .status()
                .unwrap()
                .success()
        )
    };
    shell(r#"cp "$0" holdpoint && chmod -R a+rX .. && chmod -R a-w .holdpoint"#);
    let look = |args: &[&str]| {
        let mut command = through_shell(&project, r#"exec ./holdpoint "$@""#, args);
        // Permissions do not bind root.
        if rustix::process::geteuid().is_root() {
            command.uid(65_534).gid(65_534);
        }
        Ran::from(command.output().unwrap())
    };
    for args in [&["gates"][..], &["--read-only", "gates"]] {
        assert_eq!(column(&look(args).json(), "run_id"), [run_id(&run)]);
    }
    for args in [
        &["answer", gate_id(&run)][..],
        &["cancel", run_id(&run)],
        &["run", "flow.yaml"],
    ] {
        let said = store_error(&look(args));
        assert!(
            said.contains("read-only") || said.contains("permissions"),
            "{said}"
        );
    }
    shell("chmod -R u+w .holdpoint");
    assert_eq!(
        project.json(&["answer", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn a_store_whose_maker_was_killed_before_it_had_tables_reads_as_empty() {
    let project = Project::new();
    project.write(".holdpoint/.gitignore", "*\n");
    project
        .database()
        .pragma_update(None, "journal_mode", "WAL")
        .unwrap();
    // A journal that only a writer could roll back.
    project.write(
        ".holdpoint/store.sqlite-journal",
        [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7].repeat(128),
    );
    assert_eq!(
        project.json(&["--read-only", "runs"]),
        serde_json::json!([])
    );
}
