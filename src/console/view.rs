//! The places that a user can be in: a view, a pane, and a tab of the detail pane.

/// What the list pane shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Inbox,
    Runs,
    Attention,
    Workflows,
    Agents,
    Rules,
}

impl View {
    pub const ALL: [Self; 6] = [
        Self::Inbox,
        Self::Runs,
        Self::Attention,
        Self::Workflows,
        Self::Agents,
        Self::Rules,
    ];

    /// Its rows are parts of the project, and not gates or runs.
    pub fn is_of_project(self) -> bool {
        matches!(self, Self::Workflows | Self::Agents | Self::Rules)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Inbox => "Inbox",
            Self::Runs => "Runs",
            Self::Attention => "Attention",
            Self::Workflows => "Workflows",
            Self::Agents => "Agents",
            Self::Rules => "Rules",
        }
    }
}

/// The pane that the movement keys go to.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    List,
    Detail,
}

/// What the detail pane shows about the selected row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Tab {
    #[default]
    Overview,
    Artifacts,
    Transcript,
    Timeline,
    Attempts,
    Map,
}

impl Tab {
    pub const ALL: [Self; 6] = [
        Self::Overview,
        Self::Artifacts,
        Self::Transcript,
        Self::Timeline,
        Self::Attempts,
        Self::Map,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Artifacts => "Artifacts",
            Self::Transcript => "Transcript",
            Self::Timeline => "Timeline",
            Self::Attempts => "Attempts",
            Self::Map => "Map",
        }
    }

    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    pub fn previous(self) -> Self {
        Self::ALL[(self as usize + Self::ALL.len() - 1) % Self::ALL.len()]
    }

    /// Whether its text grows at the end while the run goes on.
    pub fn is_stream(self) -> bool {
        matches!(self, Self::Transcript | Self::Timeline)
    }
}
