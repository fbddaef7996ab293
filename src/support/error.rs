use std::fmt::Display;
use std::path::Path;

/// Why a job failed. Each message names the file, node or argument at fault and, where one is known, the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option, transform string or node name is wrong.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read, understood or written.
    #[error("{0}")]
    File(String),
    /// The graph is malformed.
    #[error("{0}")]
    Graph(String),
    /// A transform cannot do what it was asked to.
    #[error("{0}")]
    Transform(String),
    /// The interpreter cannot run the graph.
    #[error("{0}")]
    Run(String),
    /// A graph's results changed.
    #[error("{0}")]
    Verification(String),
    /// The caller asked the work to stop.
    #[error("interrupted")]
    Interrupted,
}

/// A result whose error is an [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File(format!("{}: {problem}", path.display()))
    }

    /// The same error, with `place` in front of its message.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        match &mut self {
            Self::Usage(message)
            | Self::File(message)
            | Self::Graph(message)
            | Self::Transform(message)
            | Self::Run(message)
            | Self::Verification(message) => *message = format!("{place}: {message}"),
            Self::Interrupted => {}
        }
        self
    }
}
