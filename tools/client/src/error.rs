//! What can go wrong.

use std::fmt;

use ur_sys::{RELEASES, ur_result_t};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A call that did not succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error {
    pub call: &'static str,
    pub status: ur_result_t,
}

impl Error {
    #[inline]
    pub fn check(call: &'static str, status: ur_result_t) -> Result<()> {
        if status == ur_result_t::SUCCESS {
            Ok(())
        } else {
            Err(Self { call, status })
        }
    }
}

/// The code behind a result, success included.
pub fn status<T>(result: &Result<T>) -> ur_result_t {
    result
        .as_ref()
        .map_or_else(|error| error.status, |_| ur_result_t::SUCCESS)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} returned {}", self.call, self.status.name())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Why a library cannot be used.
#[derive(Debug)]
pub enum OpenError {
    Load(libloading::Error),
    UnknownRelease,
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load(error) => {
                fmt::Display::fmt(std::error::Error::source(error).unwrap_or(error), f)
            }
            Self::UnknownRelease => {
                let names: Vec<_> = RELEASES.iter().map(|release| release.name).collect();
                write!(
                    f,
                    "the library does not export the Unified Runtime API of oneAPI {}",
                    names.join(", ")
                )
            }
        }
    }
}

impl std::error::Error for OpenError {}
