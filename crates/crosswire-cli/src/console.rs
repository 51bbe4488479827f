//! Printing for readers who may leave early, as `head` does.

use std::io::{self, ErrorKind};

/// `eprintln!`, without its panic when stderr is closed.
macro_rules! note {
    ($($format:tt)*) => {{
        use std::io::Write;
        // There is nowhere left to report a failure to print.
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}
pub(crate) use note;

pub fn is_closed(error: &io::Error) -> bool {
    error.kind() == ErrorKind::BrokenPipe
}

/// Forgives a reader who left, for work that has other results than what it prints.
pub fn even_if_closed(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| {
        if is_closed(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}
