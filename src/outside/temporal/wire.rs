//! How a call reaches Temporal. A call is its message as JSON, whether it then goes by HTTP or by gRPC.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::Value;

use crate::config::SourceSpec;
use crate::model::{Code, Result, text};
use crate::outside::http::{Http, Reply};

/// Added to a deadline that the server keeps, for the reply to travel.
pub const GRACE: Duration = Duration::from_secs(30);
#[cfg(not(feature = "temporal-sdk"))]
pub const INSTALL_WITH_SDK: &str =
    "Install it with `cargo install --locked --path . --features temporal-sdk`";
pub const GRPC_OPTIONS: [&str; 5] = [
    "profile",
    "client_cert",
    "client_key",
    "server_ca",
    "server_name",
];

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(
    not(feature = "temporal-sdk"),
    expect(dead_code, reason = "only workers' runs need the last four")
)]
pub enum Rpc {
    SystemInfo,
    List,
    Count,
    TaskQueue,
    Describe,
    History,
    HistoryReverse,
    Query,
    Signal,
    Update,
    Cancel,
    Start,
    SignalWithStart,
    ListSchedules,
    CreateSchedule,
    DeleteSchedule,
}

pub struct Call {
    pub rpc: Rpc,
    /// Without the namespace.
    pub message: Value,
    /// Tells the server to give up waiting after this long.
    pub deadline: Option<Duration>,
}

#[async_trait]
pub trait Transport: Send + Sync {
    /// The reply is as the HTTP API would give it. A write that may have left is `UNCONFIRMED` if it fails.
    async fn call(&self, namespace: &str, call: &Call) -> Result<Reply>;
}

/// Where a source's calls go.
pub struct Link {
    pub transport: Box<dyn Transport>,
    /// These three are from a profile.
    pub namespace: Option<String>,
    pub codec: Option<String>,
    pub codec_auth: Option<String>,
}

impl Rpc {
    pub fn is_write(self) -> bool {
        matches!(
            self,
            Self::Signal
                | Self::Update
                | Self::Cancel
                | Self::Start
                | Self::SignalWithStart
                | Self::CreateSchedule
                | Self::DeleteSchedule
        )
    }

    /// Its route under the namespace. A part that starts with `/` is that field of the message.
    fn route(self) -> &'static [&'static str] {
        match self {
            Self::SystemInfo => &["system-info"],
            Self::List => &["workflows"],
            Self::Count => &["workflow-count"],
            Self::TaskQueue => &["task-queues", "/taskQueue/name"],
            Self::Describe => &["workflows", "/execution/workflowId"],
            Self::History => &["workflows", "/execution/workflowId", "history"],
            Self::HistoryReverse => &["workflows", "/execution/workflowId", "history-reverse"],
            Self::Query => &[
                "workflows",
                "/execution/workflowId",
                "query",
                "/query/queryType",
            ],
            Self::Signal => &[
                "workflows",
                "/workflowExecution/workflowId",
                "signal",
                "/signalName",
            ],
            Self::Update => &[
                "workflows",
                "/workflowExecution/workflowId",
                "update",
                "/request/input/name",
            ],
            Self::Cancel => &["workflows", "/workflowExecution/workflowId", "cancel"],
            Self::Start => &["workflows", "/workflowId"],
            Self::SignalWithStart => &[
                "workflows",
                "/workflowId",
                "signal-with-start",
                "/signalName",
            ],
            Self::ListSchedules => &["schedules"],
            // Only a worker makes these calls, and it goes by gRPC.
            Self::CreateSchedule | Self::DeleteSchedule => &[],
        }
    }
}

impl Call {
    pub fn new(rpc: Rpc, message: Value) -> Self {
        Self {
            rpc,
            message,
            deadline: None,
        }
    }

    pub fn within(self, deadline: Duration) -> Self {
        Self {
            deadline: Some(deadline),
            ..self
        }
    }
}

pub fn is_http(spec: &SourceSpec) -> bool {
    spec.url.scheme().starts_with("http")
}

/// An error here is told with each call, so that it does not keep the other sources from being read.
pub fn link(spec: &SourceSpec) -> Result<Link> {
    if !is_http(spec) {
        return grpc(spec);
    }
    if let Some(option) = GRPC_OPTIONS
        .iter()
        .find(|option| spec.options.contains_key(**option))
    {
        return Err(spec.invalid(&format!(
            "`{option}` needs a gRPC address, such as grpcs://HOST:7233"
        )));
    }
    Ok(Link {
        transport: Box::new(Http::new(spec)),
        namespace: None,
        codec: None,
        codec_auth: None,
    })
}

#[cfg(feature = "temporal-sdk")]
use super::grpc::link as grpc;

#[cfg(not(feature = "temporal-sdk"))]
fn grpc(spec: &SourceSpec) -> Result<Link> {
    let mut refusal = spec.invalid("this build of holdpoint cannot reach Temporal by gRPC");
    refusal.hint = format!(
        "{INSTALL_WITH_SDK}, or use the server's HTTP port, as in temporal=http://HOST:7243."
    );
    Err(refusal)
}

#[async_trait]
impl Transport for Http {
    async fn call(&self, namespace: &str, call: &Call) -> Result<Reply> {
        let mut message = call.message.clone();
        let mut path = vec!["api", "v1"];
        if call.rpc != Rpc::SystemInfo {
            path.extend(["namespaces", namespace]);
        }
        for part in call.rpc.route() {
            let Some((parent, field)) = part.rsplit_once('/') else {
                path.push(part);
                continue;
            };
            path.push(
                call.message
                    .pointer(part)
                    .and_then(Value::as_str)
                    .unwrap_or_default(),
            );
            if let Some(Value::Object(fields)) = message.pointer_mut(parent) {
                fields.shift_remove(field);
            }
        }
        let mut request = if call.rpc.is_write() || call.rpc == Rpc::Query {
            self.request(Method::POST, &path)?.json(&message)
        } else {
            self.request(Method::GET, &path)?
                .query(&as_query("", &message))
        };
        // The shorthand turns `[]` into null, and rounds big integers.
        request = request.query(&[("noPayloadShorthand", "")]);
        if let Some(wait) = call.deadline {
            let millis = wait.as_millis().clamp(1, 99_999_999);
            request = request
                .header("grpc-timeout", format!("{millis}m"))
                .timeout(wait + GRACE);
        }
        let reply = if call.rpc.is_write() {
            self.write(request).await
        } else {
            self.read(request).await
        };
        reply.map_err(|mut refusal| {
            if refusal.code == Code::Unreachable {
                refusal.hint += " A gRPC port takes an address that starts with grpc://.";
            }
            refusal
        })
    }
}

/// `{"execution": {"runId": …}}` as `execution.runId=…`.
fn as_query(name: &str, value: &Value) -> Vec<(String, String)> {
    match value.as_object() {
        Some(fields) => fields
            .iter()
            .flat_map(|(key, field)| as_query(&format!("{name}.{key}"), field))
            .collect(),
        None => vec![(
            name.trim_start_matches('.').into(),
            text::plain(value).into(),
        )],
    }
}
