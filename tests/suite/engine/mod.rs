//! The local engine, through the command line.

mod approved;
mod ask;
mod audit;
mod backup;
mod calls;
mod check;
mod clock;
mod commands;
mod continuing;
mod crash;
mod deciding;
mod driver_log;
mod environment;
mod filled;
mod fixture;
mod flow;
mod limits;
mod listing;
mod manual;
mod ownership;
mod pins;
mod places;
mod policy;
mod prune;
mod queue;
mod recovery;
mod rerun;
mod stalls;
mod store;
mod swaps;
mod templates;
mod told;
mod tries;
mod values;
mod workflows;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;

use crate::support::{Project, eventually, run_id, text};

const ONE_GATE: &str =
    "steps: [{id: review, gate: approval}, {id: ship, effect: echo ship >> log}]";

/// Shell text that notes its driver's pid, and then waits for the file `go` for as long as the project exists.
const HOLD: &str =
    "echo $PPID > driver; until [ -e go ] || [ ! -e holdpoint.toml ]; do sleep 0.05; done";

fn items(list: &Value) -> &[Value] {
    list.as_array()
        .unwrap_or_else(|| panic!("expected a list, found {list}"))
}

/// One field of each item.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
fn mentions(value: &Value, part: &str) {
    assert!(
        text(value).contains(part),
        "{value} does not mention {part}"
    );
}

/// The pid that a step wrote to `file`, which is then removed.
fn pid_in(project: &Project, file: &str) -> Pid {
    let pid = eventually("a step to start", || {
        project.read(file).strip_suffix('\n')?.parse().ok()
    });
    std::fs::remove_file(project.path(file)).unwrap();
    Pid::from_raw(pid).unwrap()
}

fn wait_for_death(pid: Pid) {
    // A container's first process may never reap it.
    let zombie = || {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "))
    };
    eventually("a process to end", || {
        (test_kill_process(pid).is_err() || zombie()).then_some(())
    });
}

impl Project {
    /// Writes `flow.yaml`, with [`HOLD`] for `UNTIL_GO`, and starts it without waiting. Returns the run's id.
    fn launch(&self, workflow: &str) -> String {
        self.write("flow.yaml", workflow.replace("UNTIL_GO", HOLD));
        run_id(&self.json(&["run", "flow.yaml", "--detach"])).into()
    }

    /// Kills the driver of a step that is in [`HOLD`].
    fn crash(&self) {
        let driver = pid_in(self, "driver");
        kill_process(driver, Signal::KILL).unwrap();
        wait_for_death(driver);
    }

    /// Runs shell text in the project's folder.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) {
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(self.dir());
        assert!(shell.status().unwrap().success(), "{script}");
    }

    fn stopped(&self, id: &str) -> Value {
        self.run_when(id, |run| run["status"] != "running")
    }

    /// The run as stored, without ticking the clock.
    fn peek(&self, id: &str) -> Value {
        self.json(&["--read-only", "show", id])
    }

    fn database(&self) -> rusqlite::Connection {
        let database = rusqlite::Connection::open(self.path(".holdpoint/store.sqlite")).unwrap();
        database.busy_timeout(crate::support::PATIENCE).unwrap();
        database
    }

    /// Brings every due time into the past, as a laptop's sleep would.
    fn oversleep(&self) {
        let sql = "UPDATE gates SET due_at = 0, state = json_set(state, '$.due.at', '1970-01-01T00:00:00Z')
                   WHERE pending AND state -> 'due' IS NOT NULL";
        assert_ne!(self.database().execute(sql, []).unwrap(), 0);
    }

    /// The names in one of the store's folders.
    fn stored(&self, folder: &str) -> Vec<String> {
        let entries = self
            .path(".holdpoint")
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    /// The audit export's lines.
    fn audit(&self, args: &[&str]) -> Value {
        let ran = self.run(&[&["audit"], args].concat());
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        ran.stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect()
    }
}
