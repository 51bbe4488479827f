//! Turns PTX into a cubin, or into an error that quotes its lines.

use super::ptx;
use super::text::c_string;
use crate::owned::Owned;
use crate::{Context, Error, Result, driver, driver_version};

/// Compiles PTX with the driver's linker, which unlike its loader hands back the cubin.
pub(super) fn link(context: &Context, text: &str) -> Result<Vec<u8>> {
    const ERROR_LOG_BUFFER: u32 = 5;
    const ERROR_LOG_BUFFER_SIZE: u32 = 6;
    const INPUT_PTX: u32 = 1;
    const INVALID_PTX: u32 = 218;
    const UNSUPPORTED_PTX_VERSION: u32 = 222;
    let version = ptx::version(text).ok_or_else(|| {
        Error::Invalid("this is neither a cubin nor PTX: it has no `.version` directive".into())
    })?;
    let source = c_string(text, "the PTX")?;
    let mut log = vec![0u8; 16 << 10];
    let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE];
    let mut values = [log.as_mut_ptr() as u64, log.len() as u64];
    let _current = context.enter()?;
    // SAFETY: the options and the log outlive the link, whose cubin is copied before it is destroyed.
    let linked = unsafe {
        let link = Owned::new(context, driver::cuLinkDestroy, |out| {
            driver::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), out)
        })?;
        let (mut cubin, mut size, name) = (std::ptr::null(), 0, c"kernel.ptx".as_ptr());
        driver::cuLinkAddData_v2(
            link.handle,
            INPUT_PTX,
            source.as_ptr(),
            text.len() + 1,
            name,
            0,
            0,
            0,
        )
        .and_then(|()| driver::cuLinkComplete(link.handle, &mut cubin, &mut size))
        .map(|()| std::slice::from_raw_parts(cubin, size).to_vec())
    };
    linked.or_else(|error| {
        let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
        if error.code() == Some(UNSUPPORTED_PTX_VERSION) || log.contains("Unsupported .version") {
            Err(Error::PtxTooNew {
                ptx: version,
                driver: driver_version()?,
            })
        } else if !error.is_fatal() && (error.code() == Some(INVALID_PTX) || !log.is_empty()) {
            Err(Error::Compile {
                what: "the PTX".into(),
                log: quote_lines(&log, text),
            })
        } else {
            Err(error)
        }
    })
}

/// Puts the source line under each message of the form "ptxas ..., line 12; error ...".
fn quote_lines(log: &str, source: &str) -> String {
    let quoted = log.lines().map(|message| {
        let number = message
            .split_once(", line ")
            .and_then(|(_, rest)| rest.split_once(';'));
        let index = number.and_then(|(number, _)| number.parse::<usize>().ok()?.checked_sub(1));
        match index.and_then(|index| source.lines().nth(index)) {
            Some(line) => format!("{message}\n  {}", line.trim()),
            None => message.into(),
        }
    });
    quoted.collect::<Vec<_>>().join("\n")
}
