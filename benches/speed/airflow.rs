//! `holdpoint gates` against the bare requests that list the same gates: `cargo bench -- airflow [GATES]`.

#[path = "../../tests/suite/airflow/server.rs"]
mod real;

use std::time::{Duration, Instant};

use rusqlite::Connection;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use self::real::RealAirflow;
use crate::percentile;
use crate::support::net::{CLIENT, RUNTIME};
use crate::support::{Project, eventually};

const ROUNDS: usize = 11;
const WAITING: &str =
    "dags/~/dagRuns/~/hitlDetails?response_received=false&state=deferred&state=awaiting_input";

pub fn run(args: &[String]) {
    let gates: usize = args
        .first()
        .map_or(1_000, |count| count.parse().expect("the number of gates"));
    let airflow = RealAirflow::start();
    seed(&airflow, gates);
    println!("{gates} gates; {ROUNDS} rounds, taken in turn");

    let source = format!("airflow={},token_env=TOKEN", airflow.engine.url);
    let project = Project::new()
        .with_flags(&["--source", &source])
        .with_env("TOKEN", &airflow.token);
    let bare = || {
        for offset in (0..gates).step_by(100) {
            let url = format!(
                "{}/api/v2/{WAITING}&limit=100&offset={offset}",
                airflow.engine.url
            );
            let read = async {
                CLIENT
                    .get(url)
                    .bearer_auth(&airflow.token)
                    .send()
                    .await?
                    .error_for_status()?
                    .bytes()
                    .await
            };
            RUNTIME.block_on(read).unwrap();
        }
    };
    let ours = || {
        assert_eq!(
            project
                .run(&["gates"])
                .stdout
                .matches("Ship 1.4.0?")
                .count(),
            gates
        )
    };
    let timed = |work: &dyn Fn()| {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    // The first round only warms the caches.
    let (bare, ours): (Vec<Duration>, Vec<Duration>) = (0..=ROUNDS)
        .map(|_| (timed(&bare), timed(&ours)))
        .skip(1)
        .unzip();
    for (name, times) in [("the bare requests", &bare), ("holdpoint gates", &ours)] {
        let [fastest, median, slowest] = [0, 50, 100].map(|percent| percentile(times, percent));
        println!("{name:18} median {median:7.1} ms ({fastest:.0} to {slowest:.0})");
    }
    println!(
        "{:.2} times the bare requests; target: at most 1.3",
        percentile(&ours, 50) / percentile(&bare, 50)
    );
}

/// One run really reaches its gate. Its rows are then copied, since each real one takes seconds.
fn seed(airflow: &RealAirflow, gates: usize) {
    airflow.trigger("approval", &json!({}));
    eventually("the gate", || {
        (airflow.get(WAITING)["total_entries"] == 1).then_some(())
    });
    let data = airflow.engine.data.path();
    let scheduler = std::fs::read_to_string(data.join("scheduler.pid"))
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    kill_process(Pid::from_raw(scheduler).unwrap(), Signal::KILL).unwrap();
    let database = Connection::open(data.join("airflow.db")).unwrap();
    database.busy_timeout(Duration::from_secs(30)).unwrap();
    let mut sql = String::from(
        "BEGIN; CREATE TEMP TABLE run AS SELECT * FROM dag_run; CREATE TEMP TABLE gate AS SELECT * FROM hitl_detail;
         CREATE TEMP TABLE task AS SELECT * FROM task_instance WHERE task_id = 'review';",
    );
    for n in 2..=gates {
        sql += &format!(
            "UPDATE run SET id = {n}, run_id = 'copy-{n}'; INSERT INTO dag_run SELECT * FROM run;
             UPDATE task SET id = '{n:032x}', run_id = 'copy-{n}'; INSERT INTO task_instance SELECT * FROM task;
             UPDATE gate SET ti_id = '{n:032x}'; INSERT INTO hitl_detail SELECT * FROM gate;"
        );
    }
    database.execute_batch(&(sql + "COMMIT")).unwrap();
}
