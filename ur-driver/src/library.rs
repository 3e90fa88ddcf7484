//! Opening vendors' shared libraries.

use std::error::Error as _;

use libloading::Library;

/// The library is never closed, since drivers start threads and register exit handlers.
///
/// # Safety
/// Its initialisers must be fit to run now.
pub unsafe fn open(name: &str) -> Result<&'static Library, String> {
    // SAFETY: the caller says so.
    match unsafe { Library::new(name) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        // Only the source has the system's words for what is missing.
        Err(failure) => Err(failure.source().unwrap_or(&failure).to_string()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failure_names_the_file_and_the_cause() {
        // SAFETY: there is no such library.
        let failure = unsafe { super::open("libnowhere.so.1") }.unwrap_err();
        assert!(
            failure.contains("libnowhere.so.1: cannot open"),
            "{failure}"
        );
    }
}
