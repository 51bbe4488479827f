//! Errors that say which call failed and what to do about it.

use ash::vk;
use vulkano::{Validated, VulkanError};

/// The result of a call into this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There is no loader, driver or suitable device.
    Unavailable,
    /// A shader does not compile.
    Compile,
    /// The request is wrong, or beyond the device.
    Invalid,
    /// Host or device memory ran out.
    OutOfMemory,
    /// The device is lost.
    Lost,
    /// The driver refused for another reason.
    Driver,
}

/// A failure on the Vulkan side.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What kind of thing went wrong.
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn compile(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Compile, message)
    }
}

/// Turns a driver's or vulkano's error into ours, naming what was being done.
pub(crate) trait While<T> {
    fn while_(self, doing: &str) -> Result<T>;
}

impl<T> While<T> for std::result::Result<T, VulkanError> {
    fn while_(self, doing: &str) -> Result<T> {
        self.map_err(|error| {
            let kind = match error {
                VulkanError::DeviceLost => ErrorKind::Lost,
                VulkanError::OutOfDeviceMemory | VulkanError::OutOfHostMemory => {
                    ErrorKind::OutOfMemory
                }
                _ => ErrorKind::Driver,
            };
            let message = format!("Vulkan failed while {doing}: {error} ({error:?})");
            Error::new(kind, message)
        })
    }
}

impl<T> While<T> for std::result::Result<T, vk::Result> {
    fn while_(self, doing: &str) -> Result<T> {
        self.map_err(VulkanError::from).while_(doing)
    }
}

impl<T> While<T> for std::result::Result<T, Validated<VulkanError>> {
    fn while_(self, doing: &str) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(Validated::Error(error)) => Err(error).while_(doing),
            Err(Validated::ValidationError(error)) => {
                Err(Error::invalid(format!("refused while {doing}: {error}")))
            }
        }
    }
}
