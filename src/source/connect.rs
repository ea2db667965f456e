//! From a source's settings to the source.

use std::sync::Arc;

use super::contract::Source;
use super::{adapter, remote};
use crate::config::{SourceKind, SourceSpec};
use crate::engine::Engine;
use crate::model::{Result, Who};
use crate::outside::{airflow, github, langgraph, swarmkit, wf};

/// Does no IO. `who` is the name to claim where an engine does not know its callers.
/// `project` is where a workflow file for Temporal's workers is read.
#[cfg_attr(
    not(feature = "temporal-sdk"),
    expect(unused_variables, reason = "it has no workers")
)]
pub fn connect(spec: &SourceSpec, who: &Who, project: &Engine) -> Result<Arc<dyn Source>> {
    match spec.kind {
        SourceKind::Holdpoint => remote::connect(spec, who),
        SourceKind::Swarmkit => adapter::connect::<swarmkit::SwarmKit>(spec, who),
        SourceKind::Langgraph => adapter::connect::<langgraph::LangGraph>(spec, who),
        #[cfg(feature = "temporal-sdk")]
        SourceKind::Temporal => super::workers::connect(spec, who, project),
        #[cfg(not(feature = "temporal-sdk"))]
        SourceKind::Temporal => adapter::connect::<crate::outside::temporal::Temporal>(spec, who),
        SourceKind::Wf => adapter::connect::<wf::Wf>(spec, who),
        SourceKind::Airflow => adapter::connect::<airflow::Airflow>(spec, who),
        SourceKind::Github => adapter::connect::<github::GitHub>(spec, who),
    }
}
