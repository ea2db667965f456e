//! Temporal by gRPC, on its own client. Messages are turned from JSON and back by their descriptions.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor};
use reqwest::StatusCode;
use serde_json::{Value, json};
use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{self, Code as Status};
use temporalio_client::{ClientTlsOptions, Connection, ConnectionOptions, RetryOptions};
use temporalio_common::envconfig::{
    ClientConfigCodec, LoadClientConfigProfileOptions, load_client_config_profile,
};
use tokio::sync::OnceCell;

use super::wire::{Call, GRACE, Link, Rpc, Transport, is_http};
use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result};
use crate::net;
use crate::outside::http::{Http, OVERSIZED, Reply, unconfirmed};

const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SERVICE: &str = "temporal.api.workflowservice.v1.WorkflowService";

static DESCRIPTIONS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(&include_bytes!(env!("TEMPORAL_DESCRIPTORS"))[..]).unwrap_or_default()
});

struct Grpc {
    options: ConnectionOptions,
    connection: OnceCell<Connection>,
    /// Sends nothing. It has the source's token and name.
    source: Http,
    timeout: Duration,
}

pub fn link(spec: &SourceSpec) -> Result<Link> {
    let (grpc, namespace, codec) = configure(spec)?;
    Ok(Link {
        transport: Box::new(grpc),
        namespace,
        codec: codec.endpoint,
        codec_auth: codec.auth,
    })
}

/// A worker's own connection, on which Temporal's SDK sends a call again where that is safe.
pub struct WorkerLink(Grpc);

impl WorkerLink {
    pub fn new(spec: &SourceSpec) -> Result<Self> {
        if is_http(spec) {
            let mut refusal = spec.invalid("a worker reaches Temporal by gRPC");
            refusal.hint = "Give the server's gRPC port, as in temporal=grpc://HOST:7233.".into();
            return Err(refusal);
        }
        let (mut grpc, ..) = configure(spec)?;
        grpc.options.retry_options = RetryOptions::default();
        Ok(Self(grpc))
    }

    pub async fn connect(&self, namespace: &str) -> Result<Connection> {
        let connected = self.0.connect(namespace, self.0.key().await?).await;
        connected.map_err(|error| self.0.unreachable(&innermost(&error)))
    }

    /// If there is no key to be had just now, the old one stays.
    pub async fn renew_key(&self, connection: &Connection) {
        if let Ok(Some(key)) = self.0.key().await {
            connection.set_api_key(Some(key));
        }
    }
}

/// With the profile's namespace and codec. The source's own options win over its profile's.
fn configure(spec: &SourceSpec) -> Result<(Grpc, Option<String>, ClientConfigCodec)> {
    let mut options = ConnectionOptions::new(spec.url.clone()).build();
    let (mut namespace, mut codec) = (None, None);
    if let Some(name) = spec.options.get("profile") {
        // A message about a file that does not parse may quote a line with the key on it.
        let invalid = |error: temporalio_common::envconfig::ConfigError| {
            spec.invalid(&format!(
                "profile {name}: {}",
                error.to_string().lines().next().unwrap_or_default()
            ))
        };
        let wanted = LoadClientConfigProfileOptions::builder()
            .config_file_profile(name.clone())
            .build();
        let profile = load_client_config_profile(wanted, None).map_err(invalid)?;
        if profile.address.is_none() && spec.url.scheme() == "profile" {
            return Err(spec.invalid(&format!(
                "Temporal's settings have no profile `{name}` with an address"
            )));
        }
        (namespace, codec) = (profile.namespace.clone(), profile.codec.clone());
        options = ConnectionOptions::try_from(profile).map_err(invalid)?;
    }
    if spec.url.scheme() != "profile" {
        let is_secure = spec.url.scheme() == "grpcs";
        let address = format!(
            "{}:{}",
            spec.url.host_str().unwrap_or_default(),
            spec.url.port().unwrap_or(7233)
        );
        let target = format!("{}://{address}", if is_secure { "https" } else { "http" }).parse();
        options.target =
            target.map_err(|_| spec.invalid("its address must be grpc://HOST:PORT"))?;
        options.tls_options = is_secure.then(|| options.tls_options.take().unwrap_or_default());
    }
    add_certificates(spec, &mut options)?;
    // Each caller decides for itself what is safe to send again.
    options.retry_options = RetryOptions::no_retries();
    options.connect_timeout = Some(CONNECT_TIMEOUT);
    options.dns_load_balancing = None;
    let grpc = Grpc {
        options,
        connection: OnceCell::new(),
        source: Http::new(spec),
        timeout: spec.timeout.unwrap_or(TIMEOUT),
    };
    Ok((grpc, namespace, codec.unwrap_or_default()))
}

fn add_certificates(spec: &SourceSpec, options: &mut ConnectionOptions) -> Result<()> {
    let read = |option: &str| {
        let path = spec.folder(option)?;
        Some(std::fs::read(&path).map_err(|error| {
            spec.invalid(&format!(
                "{option}: cannot read {}: {error}",
                path.display()
            ))
        }))
    };
    let (cert, key, authority) = (
        read("client_cert").transpose()?,
        read("client_key").transpose()?,
        read("server_ca").transpose()?,
    );
    let name = spec.options.get("server_name").cloned();
    let Some(tls) = &mut options.tls_options else {
        let has_any = cert.or(key).or(authority).is_some() || name.is_some();
        return if has_any {
            Err(spec.invalid("certificates need TLS, so its address must start with grpcs://"))
        } else {
            Ok(())
        };
    };
    match (cert, key) {
        (Some(cert), Some(key)) => {
            tls.client_tls_options = Some(
                ClientTlsOptions::builder()
                    .client_cert(cert)
                    .client_private_key(key)
                    .build(),
            )
        }
        (None, None) => {}
        _ => return Err(spec.invalid("give both client_cert and client_key")),
    }
    tls.server_root_ca_cert = authority.or(tls.server_root_ca_cert.take());
    tls.domain = name.or(tls.domain.take());
    Ok(())
}

#[async_trait]
impl Transport for Grpc {
    async fn call(&self, namespace: &str, call: &Call) -> Result<Reply> {
        let key = self.key().await?;
        let connect = || self.connect(namespace, key.clone());
        let too_slow = |_| self.unreachable("it did not answer in time");
        let connection =
            match tokio::time::timeout(self.timeout, self.connection.get_or_try_init(connect))
                .await
                .map_err(too_slow)?
            {
                Ok(connection) => connection,
                Err(ClientConnectError::SystemInfoCallError(status)) => {
                    return self.refused(&status, key, false).await;
                }
                Err(error) => return Err(self.unreachable(&innermost(&error))),
            };
        connection.set_api_key(key.clone());
        let mut message = call.message.clone();
        message["namespace"] = namespace.into();
        let deadline = call.deadline.unwrap_or(self.timeout);
        let sent = tokio::time::timeout(
            deadline + GRACE,
            send(connection, call.rpc, message, deadline),
        )
        .await;
        match sent.unwrap_or_else(|_| {
            Err(tonic::Status::deadline_exceeded(
                "it did not answer in time",
            ))
        }) {
            Ok(body) => Ok(self.reply(200, body)),
            Err(status) => self.refused(&status, key, call.rpc.is_write()).await,
        }
    }
}

impl Grpc {
    /// Asked for each time, so that a key in a file can be replaced.
    async fn key(&self) -> Result<Option<String>> {
        let own = Some(self.source.token().await?).filter(|key| !key.is_empty());
        Ok(own.or(self.options.api_key.clone()))
    }

    async fn connect(
        &self,
        namespace: &str,
        key: Option<String>,
    ) -> Result<Connection, ClientConnectError> {
        net::use_ring();
        let mut options = self.options.clone();
        options.api_key = key;
        options
            .headers
            .get_or_insert_default()
            .insert("temporal-namespace".into(), namespace.into());
        Connection::connect(options).await
    }

    fn reply(&self, status: u16, body: Vec<u8>) -> Reply {
        let status = StatusCode::from_u16(status).unwrap_or_default();
        Reply {
            source: self.source.name.clone(),
            status,
            headers: Default::default(),
            body,
        }
    }

    async fn refused(
        &self,
        status: &tonic::Status,
        key: Option<String>,
        is_write: bool,
    ) -> Result<Reply> {
        let said = key
            .iter()
            .fold(innermost(status), |said, key| said.replace(key, "[token]"));
        let (http, code) = match status.code() {
            Status::OutOfRange if said.contains("too large") => {
                return Err(self.unreachable(&format!("{OVERSIZED} gRPC takes")));
            }
            Status::InvalidArgument | Status::FailedPrecondition | Status::OutOfRange => {
                (400, status.code())
            }
            Status::Unauthenticated | Status::PermissionDenied => {
                self.source.forget_token(&key.unwrap_or_default()).await;
                (403, status.code())
            }
            Status::NotFound => (404, status.code()),
            Status::AlreadyExists => (409, status.code()),
            Status::ResourceExhausted => (429, status.code()),
            // The client calls its own deadline a cancellation.
            Status::DeadlineExceeded | Status::Cancelled => (504, Status::DeadlineExceeded),
            _ if is_write => return Err(unconfirmed(&said)),
            _ => return Err(self.unreachable(&said)),
        };
        let is_namespace =
            String::from_utf8_lossy(status.details()).contains("NamespaceNotFoundFailure");
        let details =
            Vec::from_iter(is_namespace.then(|| json!({"@type": "NamespaceNotFoundFailure"})));
        Ok(self.reply(
            http,
            json!({"code": code as i32, "message": said, "details": details})
                .to_string()
                .into(),
        ))
    }

    fn unreachable(&self, cause: &str) -> Refusal {
        let address = self.options.target.authority();
        let tls = if self.options.tls_options.is_some() {
            "with TLS, and its certificates"
        } else {
            "without TLS"
        };
        let hint = format!(
            "Check that it is running, and that it serves gRPC at {address} {tls}. An HTTP port takes an address that starts with http://."
        );
        Refusal::new(
            Code::Unreachable,
            format!("cannot reach {}: {cause}", self.source.name),
            hint,
        )
    }
}

fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error);
    cause
        .downcast_ref::<tonic::Status>()
        .map_or_else(|| cause.to_string(), |status| status.message().into())
}

/// Returns the reply as JSON.
async fn send(
    connection: &Connection,
    rpc: Rpc,
    message: Value,
    deadline: Duration,
) -> Result<Vec<u8>, tonic::Status> {
    let mut service = connection.workflow_service();
    macro_rules! call {
        ($function:ident, $method:literal) => {{
            let (input, output) = described($method)?;
            let mut request = tonic::Request::new(from_json(input, message)?);
            request.set_timeout(deadline);
            to_json(output, service.$function(request).await?.get_ref())
        }};
    }
    match rpc {
        Rpc::SystemInfo => call!(get_system_info, "GetSystemInfo"),
        Rpc::List => call!(list_workflow_executions, "ListWorkflowExecutions"),
        Rpc::Count => call!(count_workflow_executions, "CountWorkflowExecutions"),
        Rpc::TaskQueue => call!(describe_task_queue, "DescribeTaskQueue"),
        Rpc::Describe => call!(describe_workflow_execution, "DescribeWorkflowExecution"),
        Rpc::History => call!(
            get_workflow_execution_history,
            "GetWorkflowExecutionHistory"
        ),
        Rpc::HistoryReverse => call!(
            get_workflow_execution_history_reverse,
            "GetWorkflowExecutionHistoryReverse"
        ),
        Rpc::Query => call!(query_workflow, "QueryWorkflow"),
        Rpc::Signal => call!(signal_workflow_execution, "SignalWorkflowExecution"),
        Rpc::Update => call!(update_workflow_execution, "UpdateWorkflowExecution"),
        Rpc::Cancel => call!(
            request_cancel_workflow_execution,
            "RequestCancelWorkflowExecution"
        ),
        Rpc::Start => call!(start_workflow_execution, "StartWorkflowExecution"),
        Rpc::SignalWithStart => call!(
            signal_with_start_workflow_execution,
            "SignalWithStartWorkflowExecution"
        ),
        Rpc::ListSchedules => call!(list_schedules, "ListSchedules"),
        Rpc::CreateSchedule => call!(create_schedule, "CreateSchedule"),
        Rpc::DeleteSchedule => call!(delete_schedule, "DeleteSchedule"),
    }
}

/// The descriptions of a method's request and reply.
fn described(name: &str) -> Result<(MessageDescriptor, MessageDescriptor), tonic::Status> {
    let service = DESCRIPTIONS.get_service_by_name(SERVICE);
    let method = service.and_then(|service| service.methods().find(|method| method.name() == name));
    let method = method
        .ok_or_else(|| tonic::Status::invalid_argument(format!("this build cannot call {name}")))?;
    Ok((method.input(), method.output()))
}

/// A history, as Temporal's own tools print one.
#[cfg(test)]
pub fn history(json: Value) -> temporalio_common::protos::temporal::api::history::v1::History {
    from_json(
        DESCRIPTIONS
            .get_message_by_name("temporal.api.history.v1.History")
            .unwrap(),
        json,
    )
    .unwrap()
}

fn from_json<T: Message + Default>(
    description: MessageDescriptor,
    json: Value,
) -> Result<T, tonic::Status> {
    let lenient = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(description, json, &lenient)
        .map_err(|error| error.to_string());
    message
        .and_then(|message| message.transcode_to().map_err(|error| error.to_string()))
        .map_err(tonic::Status::invalid_argument)
}

fn to_json(description: MessageDescriptor, typed: &impl Message) -> Result<Vec<u8>, tonic::Status> {
    let mut message = DynamicMessage::new(description);
    message
        .transcode_from(typed)
        .map_err(|error| tonic::Status::internal(error.to_string()))?;
    serde_json::to_vec(&message).map_err(|error| tonic::Status::internal(error.to_string()))
}
