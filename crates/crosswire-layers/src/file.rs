//! Opens a model's files, with errors that say what became of one that is not there.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use crate::{Error, Result};

pub(crate) fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound if path.is_symlink() => Error::file(
            path,
            "is a link to a file that is gone; download the model again",
        ),
        ErrorKind::NotFound => Error::file(
            path,
            "is missing; check the path, and that the download finished",
        ),
        _ => Error::file(path, error),
    })
}
