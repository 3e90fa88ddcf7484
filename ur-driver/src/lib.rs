//! Vendor drivers: function tables loaded once, owned native handles, and error mapping.
//!
//! Nothing here knows about UR objects.

pub mod gpu;
mod library;
pub mod opencl;
