//! The least that a server could do: send a file, or make three commits and run one `sh`.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::Body;
use axum::routing::{get, post};
use futures_util::stream::try_unfold;
use tokio::io::AsyncReadExt;

use crate::support::Project;
use crate::support::net::{CLIENT, Fake, send};

pub struct Floor(pub Fake);

impl Floor {
    pub fn serve(project: &Project, inbox: &str) -> Self {
        project.write("inbox.json", inbox);
        let path = project.path("inbox.json");
        let send_file = async move || {
            let file = tokio::fs::File::open(path).await.unwrap();
            Body::from_stream(try_unfold(file, async |mut file| {
                let mut piece = Vec::with_capacity(256 << 10);
                let read = file.read_buf(&mut piece).await?;
                std::io::Result::Ok((read > 0).then_some((piece, file)))
            }))
        };

        let database = rusqlite::Connection::open(project.path("floor.sqlite")).unwrap();
        database
            .execute_batch(
                "PRAGMA journal_mode = wal; PRAGMA synchronous = full; CREATE TABLE t (n)",
            )
            .unwrap();
        let database = Arc::new(Mutex::new(database));
        let decide = move || {
            let commit = || {
                database
                    .lock()
                    .unwrap()
                    .execute("INSERT INTO t VALUES (1)", [])
                    .unwrap()
            };
            commit();
            commit();
            let effect = std::process::Command::new("sh")
                .args(["-c", "echo applied"])
                .output();
            assert!(effect.unwrap().status.success());
            commit();
        };
        let answer = async move || tokio::task::spawn_blocking(decide).await.unwrap();

        let routes = axum::Router::new()
            .route("/inbox", get(send_file))
            .route("/answer", post(answer));
        // As many threads as the real server has.
        Self(Fake::with_threads(routes, 2))
    }

    pub fn decisions_a_second(&self, count: usize, writers: usize) -> f64 {
        let each = count.div_ceil(writers);
        let began = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..writers {
                scope.spawn(|| {
                    for _ in 0..each {
                        assert_eq!(
                            send(CLIENT.post(format!("{}/answer", self.0.url)))
                                .unwrap()
                                .0,
                            200
                        );
                    }
                });
            }
        });
        (each * writers) as f64 / began.elapsed().as_secs_f64()
    }
}
