//! The console over SwarmKit.

use axum::Router;

use super::Faked;
use crate::support::Terminal;
use crate::support::net::Fake;

#[test]
fn a_new_gate_appears_and_is_approved_beside_a_source_that_never_answers() {
    let (server, silent) = (
        Faked::new(),
        Fake::serve(Router::new().fallback(std::future::pending::<()>)),
    );
    let flags = ["--source", &format!("wf={},timeout=1h", silent.url)];
    server.launch("note", "first note");
    let mut terminal = Terminal::open(&server.alice, &flags, 120, 30);
    terminal.shows("first note");
    let run = server.launch("note", "second note");
    terminal.shows("second note");
    terminal.press("j");
    terminal.until(|screen| screen.contents().matches("second note").count() > 1);
    terminal.press("a");
    terminal.shows("Approve");
    terminal.press("\r");
    server.job_when(&run, "completed");
    assert_eq!(server.alice.json(&["gates"])[0]["title"], "first note");
}
