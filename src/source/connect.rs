//! From a source's settings to the source.

use std::sync::Arc;

use super::contract::Source;
use super::{adapter, remote};
use crate::config::{SourceKind, SourceSpec};
use crate::model::{Result, Who};
use crate::outside::{airflow, github, langgraph, swarmkit, temporal, wf};

/// Does no IO. `who` is the name to claim where an engine does not know its callers.
pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    match spec.kind {
        SourceKind::Holdpoint => remote::connect(spec, who),
        SourceKind::Swarmkit => adapter::connect::<swarmkit::SwarmKit>(spec, who),
        SourceKind::Langgraph => adapter::connect::<langgraph::LangGraph>(spec, who),
        SourceKind::Temporal => adapter::connect::<temporal::Temporal>(spec, who),
        SourceKind::Wf => adapter::connect::<wf::Wf>(spec, who),
        SourceKind::Airflow => adapter::connect::<airflow::Airflow>(spec, who),
        SourceKind::Github => adapter::connect::<github::GitHub>(spec, who),
    }
}
