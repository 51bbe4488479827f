//! The one error type, which names the step and the cause.

use std::fmt;
use std::sync::Arc;

/// The result of a call into Crosswire.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a step's closure returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What a step's closure returns.
pub type StepResult = Result<(), BoxError>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A driver, library or suitable device is missing.
    Unavailable,
    /// A shader or kernel does not compile.
    Compile,
    /// A graph, argument or call is wrong, or past a limit.
    Invalid,
    /// Host or GPU memory ran out.
    OutOfMemory,
    /// The pipeline already has as many runs as it may.
    QueueFull,
    /// A step returned an error or panicked, or a gate was dropped.
    StepFailed,
    /// A wait reached its deadline. The run goes on.
    TimedOut,
    /// The Vulkan device or the CUDA context is lost, and with it the [`Gpu`](crate::Gpu).
    Lost,
    /// A driver refused for another reason.
    Driver,
}

/// An error. It prints the step, the cause and, where there is one, the remedy.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    step: Option<String>,
    message: String,
    waiting_for: Option<String>,
    from_cuda: bool,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The label of the step at fault, if one is.
    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    /// The error that a step's closure returned, to downcast. The message already includes it.
    pub fn step_error(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// After a wait has timed out, what its run was waiting for. The message already includes it.
    #[doc(hidden)]
    pub fn waiting_for(&self) -> Option<&str> {
        self.0.waiting_for.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            step: None,
            message: message.into(),
            waiting_for: None,
            from_cuda: false,
            cause: None,
        }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Wraps what a closure returned, with the causes that its own message leaves out.
    pub(crate) fn returned(error: BoxError) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        let mut wrapped = Self::new(ErrorKind::StepFailed, message);
        Arc::make_mut(&mut wrapped.0).cause = Some(error.into());
        wrapped
    }

    #[doc(hidden)]
    pub fn from_cuda(error: &crosswire_cuda::Error) -> Self {
        use crosswire_cuda::Error as Cuda;
        const OUT_OF_MEMORY: u32 = 2;
        let kind = match error {
            _ if error.is_fatal() => ErrorKind::Lost,
            _ if error.code() == Some(OUT_OF_MEMORY) => ErrorKind::OutOfMemory,
            Cuda::NoDriver { .. } | Cuda::NoLibrary { .. } | Cuda::NoSymbol { .. } => {
                ErrorKind::Unavailable
            }
            Cuda::Compile { .. } | Cuda::NoKernel { .. } | Cuda::PtxTooNew { .. } => {
                ErrorKind::Compile
            }
            Cuda::Invalid(_) => ErrorKind::Invalid,
            _ => ErrorKind::Driver,
        };
        let mut error = Self::new(kind, error.to_string());
        Arc::make_mut(&mut error.0).from_cuda = true;
        error
    }

    pub(crate) fn is_from_cuda(&self) -> bool {
        self.0.from_cuda
    }

    pub(crate) fn in_step(mut self, label: &str) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.step = Some(label.into());
        details.message = format!("step {label:?}: {}", details.message);
        self
    }

    pub(crate) fn of_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }

    pub(crate) fn with_help(mut self, help: &str) -> Self {
        Arc::make_mut(&mut self.0).message += &format!("\nhelp: {help}");
        self
    }

    /// A wait's time-out, with what the run is waiting for if that is known.
    pub(crate) fn timed_out(after: std::time::Duration, waiting_for: Option<String>) -> Self {
        let cause = waiting_for.as_ref().map(|cause| format!(": {cause}"));
        let message = format!("timed out after {after:?}{}", cause.unwrap_or_default());
        let mut error = Self::new(ErrorKind::TimedOut, message);
        Arc::make_mut(&mut error.0).waiting_for = waiting_for;
        error
    }

    /// Puts what the error is about in front of the message.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{subject}: {}", details.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// `main` and `unwrap` print this, so it is the readable message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Converts the errors of the crates below, without making them part of this crate's API.
pub(crate) trait Lift<T> {
    fn lift(self) -> Result<T>;
}

impl<T> Lift<T> for crosswire_vulkan::Result<T> {
    fn lift(self) -> Result<T> {
        use crosswire_vulkan::ErrorKind as Kind;
        self.map_err(|error| {
            let kind = match error.kind {
                Kind::Unavailable => ErrorKind::Unavailable,
                Kind::Compile => ErrorKind::Compile,
                Kind::Invalid => ErrorKind::Invalid,
                Kind::OutOfMemory => ErrorKind::OutOfMemory,
                Kind::Lost => ErrorKind::Lost,
                Kind::Driver => ErrorKind::Driver,
            };
            Error::new(kind, error.to_string())
        })
    }
}

impl<T> Lift<T> for crosswire_cuda::Result<T> {
    fn lift(self) -> Result<T> {
        self.map_err(|error| Error::from_cuda(&error))
    }
}

/// Refuses with [`ErrorKind::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::Error::invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
