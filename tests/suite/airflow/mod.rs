//! Airflow: the real server, and a scripted one for the races that the real one has only now and then.
//!
//! The traps of its API, each of which has a test named after it:
//! 1. A gate that asks again keeps its first text.
//! 2. A form that does not fit is accepted, and then fails the task.
//! 3. A very quick answer can fail the task.
//! 4. Two answers at one moment are both accepted.
//! 5. A gate whose task has ended still takes an answer.
//! 6. An answer cannot be tied to a try.
//! 7. An answer between a clear and the next asking is erased.
//! 8. A late answer to a gate that timed out looks like a second one.
//! 9. An accepted answer does not mean that the run moves.
//! 10. Cancelling a finished run turns it into a failed one.
//! 11. The event log records refused answers like accepted ones.
//! 12. Rejecting one mapped gate skips nothing.
//! 13. A multiple choice keeps duplicates.

mod races;
mod real;
pub mod server;
