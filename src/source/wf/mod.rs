use std::sync::Arc;

use super::Source;
use crate::config::SourceSpec;
use crate::model::{Refusal, Result, Who};

pub fn connect(spec: &SourceSpec, _who: &Who) -> Result<Arc<dyn Source>> {
    Err(Refusal::not_offered(format!("this release cannot talk to {}", spec.kind)))
}
