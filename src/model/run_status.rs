//! Whether a run is moving, waiting or over.

super::words! {
    #[derive(Default)]
    RunStatus {
        #[default]
        Running = "running",
        Waiting = "waiting",
        Completed = "completed",
        Rejected = "rejected",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl RunStatus {
    pub fn finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}
