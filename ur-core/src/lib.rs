//! What every ur-rs crate shares: handles, errors, queries, logging and settings.

mod address_map;
mod arguments;
mod backend;
pub mod clock;
mod error;
mod fallible;
pub mod fork;
pub mod host_copy;
pub mod leaks;
pub mod log;
mod object;
mod query;
mod range;
pub mod settings;
pub mod teardown;
pub mod ticket;
pub mod trace;

pub use address_map::{AddressTable, Span};
pub use arguments::{Addr, Callback, LONGEST_TEXT, List, NativeOwnership, Out};
pub use backend::Backend;
pub use error::{Error, Result};
pub use fallible::Fallible;
pub use object::{DISPATCH, Kind, Object, Ref, Weak, backend_of};
pub use query::Query;
pub use range::{Extent, Layout, check_span};

// For the macros.
#[doc(hidden)]
pub use {tracing, ur_sys};
