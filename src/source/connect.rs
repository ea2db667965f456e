//! From a source's settings to the source.

use std::sync::Arc;

use super::{Source, langgraph, remote, swarmkit, temporal, wf};
use crate::config::{SourceKind, SourceSpec};
use crate::model::{Result, Who};

/// Does no IO. `who` is the name to claim where an engine does not know its callers.
pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    match spec.kind {
        SourceKind::Holdpoint => remote::connect(spec, who),
        SourceKind::Swarmkit => swarmkit::connect(spec, who),
        SourceKind::Langgraph => langgraph::connect(spec, who),
        SourceKind::Temporal => temporal::connect(spec, who),
        SourceKind::Wf => wf::connect(spec, who),
    }
}
