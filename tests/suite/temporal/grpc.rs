//! gRPC as Temporal Cloud needs it, on the dev server behind a proxy of our own. Cloud itself is never run.

use std::path::Path;

use axum::Json;
use axum::http::{HeaderMap, StatusCode, Uri};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::ordinary::{self, MAPPINGS, Real, configured};
use super::server::encode;
use crate::conformance;
use crate::support::net::{Fake, free_port};
use crate::support::{Project, eventually, gate_id, run_id, text};
use crate::swarmkit::assert_says;

const KEY: &str = "test-api-key";

/// An authority, and the certificates that it signed for `temporal.test` and for a client.
fn write_certificates(folder: &Path) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    std::fs::write(folder.join("ca.pem"), authority.pem()).unwrap();
    for name in ["server", "client"] {
        let (key, mut params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new(["temporal.test".to_owned()]).unwrap(),
        );
        params.distinguished_name.push(DnType::CommonName, name);
        std::fs::write(
            folder.join(format!("{name}.pem")),
            params.signed_by(&key, &authority).unwrap().pem(),
        )
        .unwrap();
        std::fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
    }
}

/// What the sealed worker's codec does, in either direction.
fn turned(payload: &Value, seals: bool) -> Value {
    let bytes = |value: &Value| {
        BASE64_STANDARD
            .decode(value.as_str().unwrap_or_default())
            .unwrap()
    };
    let (encoding, mut data) = (
        bytes(&payload["metadata"]["encoding"]),
        bytes(&payload["data"]),
    );
    let encoding = if seals {
        [b"sealed/", &encoding[..]].concat()
    } else {
        encoding[7..].into()
    };
    data.reverse();
    json!({"metadata": {"encoding": BASE64_STANDARD.encode(encoding)}, "data": BASE64_STANDARD.encode(data)})
}

#[test]
#[ignore = "starts a real Temporal server; run scripts/test-engines"]
fn real_grpc_takes_tls_a_key_a_certificate_a_profile_and_a_codec() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port().to_string());
    let files = folder.path().to_str().unwrap();
    write_certificates(folder.path());
    let address = format!(
        "url = 'grpcs://127.0.0.1:{port}'\nserver_name = 'temporal.test'\nserver_ca = '{files}/ca.pem'\n\
         client_cert = '{files}/client.pem'\nclient_key = '{files}/client.key'\ntoken_command = 'echo {KEY}'"
    );
    let real = Real::new(|_| address.clone());
    let _proxy = real.server.python("tls_proxy.py", &[&port, files, KEY]);
    let _workers = [&[][..], &["sealed"]].map(|args| real.server.python("plain.py", args));
    let log = real.server.0.data.path().join("tls_proxy.py.log");
    eventually("the proxy", || {
        std::fs::read_to_string(&log)
            .unwrap()
            .contains("ready")
            .then_some(())
    });

    assert_eq!(real.project.json(&["sources"])[0]["version"], "1.31.0");
    let refusal = configured(&address.replace(KEY, "wrong-key")).refused("NOT_ALLOWED", &["gates"]);
    assert!(!refusal.to_string().contains("wrong-key"), "{refusal}");
    for (old, new) in [
        ("client_", "# client_"),
        ("server_ca", "# server_ca"),
        ("temporal.test", "other.test"),
    ] {
        configured(&address.replace(old, new)).refused("UNREACHABLE", &["gates"]);
    }
    assert_says(
        &configured(&format!("{address}\nnamespace = 'nope'"))
            .refused("INVALID_CONFIG", &["gates"]),
        "no namespace `nope`",
    );
    conformance::check(&real);
    ordinary::an_update_checks_its_value(&real);
    ordinary::each_wait_takes_one_answer_however_many_race(&real);

    let codec = async |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
        if headers
            .get("authorization")
            .is_none_or(|auth| auth != "Bearer codec")
            || headers["x-namespace"] != "default"
        {
            return Err(StatusCode::FORBIDDEN);
        }
        let turn = |payload| turned(payload, uri.path() == "/default/encode");
        Ok(Json(
            json!({"payloads": Vec::from_iter(body["payloads"].as_array().unwrap().iter().map(turn))}),
        ))
    };
    let codec = Fake::serve(axum::Router::new().fallback(codec));
    let profile = format!(
        "[profile.cloud]\naddress = '127.0.0.1:{port}'\napi_key = '{KEY}'\n\
         codec = {{ endpoint = '{}/{{namespace}}', auth = 'Bearer codec' }}\n\
         [profile.cloud.tls]\nserver_name = 'temporal.test'\nserver_ca_cert_path = '{files}/ca.pem'\n\
         client_cert_path = '{files}/client.pem'\nclient_key_path = '{files}/client.key'\n",
        codec.url
    );
    std::fs::write(folder.path().join("temporal.toml"), profile).unwrap();
    let with_profile = |project: Project| {
        project.with_env("TEMPORAL_CONFIG_FILE", &format!("{files}/temporal.toml"))
    };
    let inline = |name: &str| {
        with_profile(Project::new().with_flags(&["--source", &format!("temporal=profile={name}")]))
    };
    assert_eq!(inline("cloud").json(&["sources"])[0]["ok"], true);
    assert_says(
        &inline("other").refused("INVALID_CONFIG", &["gates"]),
        "other",
    );
    a_sealed_run_is_decided_only_through_its_codec(
        &real,
        &with_profile(configured(&format!("profile = 'cloud'\n{MAPPINGS}"))),
    );
}

/// Its id has a `/`, which only gRPC can address.
fn a_sealed_run_is_decided_only_through_its_codec(real: &Real, with_codec: &Project) {
    let claim = turned(&encode(&json!({"employee": "Cy", "amount": 9})), true);
    let first = format!(
        "sealed@{}",
        real.server
            .begin_on("sealed", "sealed", "Expense", json!([claim]))
    );
    let unread = real
        .project
        .run_when(&first, |run| run["attention"].is_object());
    assert!(
        unread["gate"]["actions"]["answer"]["offered"] == false
            && text(&unread["attention"]["detail"]).contains("give the source a codec")
    );

    let mut start = std::process::Command::new(real.server.0.cache.join("cli/bin/temporal"));
    start.args([
        "workflow",
        "start",
        "--address",
        &real.server.grpc(),
        "-t",
        "sealed",
        "--type",
        "Expense",
        "-w",
        "team/7",
    ]);
    start.args([
        "--input-base64",
        "--input",
        text(&claim["data"]),
        "--input-meta",
        "encoding=sealed/json/plain",
    ]);
    assert!(
        start
            .env_clear()
            .env("HOME", real.server.0.data.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let run = eventually("its gate", || {
        let gates = with_codec.json(&["gates"]);
        gates
            .as_array()
            .unwrap()
            .iter()
            .find(|gate| run_id(gate).starts_with("team/7@"))
            .cloned()
    });
    assert_eq!(
        with_codec.json(&["approve", gate_id(&run)])["output"]["paid"],
        true
    );
    let child = with_codec.json(&[
        "rerun",
        run_id(&run),
        "--params",
        r#"{"employee": "Di", "amount": 1}"#,
    ]);
    let child = with_codec.run_when(run_id(&child), |run| !run["gate"].is_null());
    assert_eq!(
        [&child["gate"]["title"], &child["parent_job_id"]],
        ["Pay Di?", run_id(&run)]
    );
}
