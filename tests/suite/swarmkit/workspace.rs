//! What `workspace=DIR` adds.

use std::path::Path;

use rusqlite::Connection;
use serde_json::json;

use super::{Faked, Server, assert_says};
use crate::support::text;

const PROMPT: &str = "[system]\nWrite the note.\n\n[user]\nhello";

fn assert_read_from_the_workspace(server: &Server, run: &str) {
    let transcript = server.alice.json(&["transcript", run]);
    let passages: Vec<_> = transcript
        .as_array()
        .unwrap()
        .iter()
        .map(|chunk| text(&chunk["text"]))
        .collect();
    assert_eq!(passages, [PROMPT, "mock response"]);
    assert_eq!(
        server.alice.json(&["show", run])["parent_job_id"],
        "started-elsewhere"
    );
    assert_eq!(server.rows(run)[0]["title"], "hello");
    assert!(server.alice.json(&["sources"])[0]["warning"].is_null());
}

/// On the real server's own databases.
pub fn check(url: &str, workspace: &Path) {
    let server = Server::at(url, &format!(",workspace={}", workspace.display()));
    let job = server.post(
        "alice",
        "/run/note",
        json!({"input": "hello", "parent_job_id": "started-elsewhere"}),
    );
    let run = text(&job["job_id"]);
    assert!(
        server
            .alice
            .run(&["transcript", run, "--follow"])
            .stdout
            .contains("mock response")
    );
    server.job_when(run, "deferred");
    assert_read_from_the_workspace(&server, run);
}

#[test]
fn transcripts_and_parents_are_read_from_the_write_ahead_log_without_a_write() {
    let (faked, dir) = (Faked::new(), tempfile::tempdir().unwrap());
    let (run, store) = (faked.launch("note", "hello"), dir.path().join(".swarmkit"));
    std::fs::create_dir(&store).unwrap();
    let open = |name, sql: String| {
        let database = Connection::open(store.join(name)).unwrap();
        database
            .execute_batch(&format!("PRAGMA journal_mode = WAL; {sql}"))
            .unwrap();
        database
    };
    let jobs = format!(
        "CREATE TABLE jobs (id, topology, status, input, correlation_id, parent_job_id);
         INSERT INTO jobs VALUES ('{run}', 'note', 'deferred', 'hello', NULL, 'started-elsewhere')"
    );
    let prompts = format!(
        "CREATE TABLE prompts (run_id, prompt, response);
         INSERT INTO prompts VALUES ('another', 'not', 'this'), ('{run}', '{PROMPT}', 'mock response')"
    );
    let _held_open = [open("store.sqlite", jobs), open("prompts.sqlite", prompts)];
    let files = || {
        ["store.sqlite", "store.sqlite-wal", "prompts.sqlite-wal"]
            .map(|name| store.join(name).metadata())
    };
    let written = || files().map(|file| file.unwrap().modified().unwrap());
    let before = written();
    assert_read_from_the_workspace(
        &Server::at(&faked.url, &format!(",workspace={}", dir.path().display())),
        &run,
    );
    assert_eq!(written(), before);
}

#[test]
fn a_wrong_workspace_is_named_and_hides_no_gate() {
    let faked = Faked::new();
    let (run, server) = (
        faked.release().0,
        Server::at(&faked.url, ",workspace=nowhere"),
    );
    assert_says(&server.alice.json(&["sources"])[0]["warning"], "nowhere");
    let told = server.alice.run(&["transcript", &run]);
    assert!(
        told.status == 1 && told.stderr.contains("cannot read nowhere"),
        "{}",
        told.stderr
    );
    assert_eq!(server.rows(&run).len(), 1);
}
