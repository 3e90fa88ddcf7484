//! OpenCL's own functions, for tests of native handles.

use crate::prelude::*;

/// A function of the OpenCL loader.
///
/// # Safety
/// The adapter has the loader open, and the function has the type `F`.
pub unsafe fn function<F: Copy>(name: &str) -> Outcome<F> {
    // SAFETY: as the caller promises.
    unsafe { Ok(*libloading::Library::new("libOpenCL.so.1")?.get::<F>(name.as_bytes())?) }
}
