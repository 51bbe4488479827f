//! Turns Crosswire's errors into the package's exceptions, and carries a step's exception across.

use std::fmt;

use crosswire::ErrorKind;
use pyo3::prelude::*;

/// An exception that a step raised. Unlike a `PyErr`, it prints without the GIL.
#[derive(Debug)]
pub struct Raised {
    message: String,
    /// A `Failure` of `_failure.py`, which keeps none of the user's objects alive.
    failure: Py<PyAny>,
}

impl Raised {
    /// From what a call of a step gave: a `Failure`, or `None`.
    pub fn new(failure: Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        if failure.is_none() {
            return Ok(None);
        }
        let message = failure.getattr("message")?.str()?;
        Ok(Some(Self {
            message: message.to_string_lossy().into_owned(),
            failure: failure.unbind(),
        }))
    }

    pub fn with_help(mut self, help: &str) -> Self {
        self.message = format!("{}\nhelp: {help}", self.message);
        self
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Raised {}

/// An exception of the class that `_errors.py` has for `kind`.
pub fn exception(kind: ErrorKind, message: &str, step: Option<&str>) -> PyErr {
    Python::attach(|py| {
        let errors = py.import("crosswire._errors")?;
        errors
            .call_method1("from_native", (format!("{kind:?}"), message, step))
            .map(PyErr::from_value)
    })
    .unwrap_or_else(|error| error)
}

pub fn invalid(message: impl AsRef<str>) -> PyErr {
    exception(ErrorKind::Invalid, message.as_ref(), None)
}

/// The exception for one of Crosswire's errors, with a step's own as its cause.
pub fn from_native(error: &crosswire::Error) -> PyErr {
    let raised = exception(error.kind(), &error.to_string(), error.step());
    if let Some(cause) = error.step_error().and_then(|e| e.downcast_ref::<Raised>()) {
        Python::attach(|py| {
            let cause = cause.failure.bind(py).call_method0("cause");
            let cause = cause.ok().filter(|cause| !cause.is_none());
            raised.set_cause(py, cause.map(PyErr::from_value));
        });
    }
    raised
}

/// Converts a result of Crosswire's. The caller holds the GIL.
pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for crosswire_layers::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| match error {
            crosswire_layers::Error::Gpu(error) => from_native(&error),
            other => invalid(other.to_string()),
        })
    }
}

impl<T> Raise<T> for crosswire::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| from_native(&error))
    }
}
