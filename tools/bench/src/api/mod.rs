//! The operations that rows are made of, and their forms in UR, raw CUDA and raw OpenCL.
//!
//! Transfers to and from plain host memory block, so no borrow outlives its call. Rows finish
//! their queues before they drop what the queued work uses.

mod cuda;
mod cuda_calls;
mod objects;
mod opencl;
mod opencl_calls;
mod ur;
mod ur_device;
mod ur_native;
mod ur_sharing;

use std::{
    ffi::{CStr, c_void},
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
pub use objects::*;
use ur::Ur;
use ur_sys::ur_usm_type_t;

use crate::{options::Backend, protocol::Identity, worker::Assignment};

#[derive(Debug)]
pub struct Unsupported(pub &'static str);

impl fmt::Display for Unsupported {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} is unsupported", self.0)
    }
}

impl std::error::Error for Unsupported {}

fn unsupported<T>(what: &'static str) -> Result<T> {
    Err(Unsupported(what).into())
}

/// A device that has been listed but has no context yet.
pub trait Device {
    fn identity(&self) -> Result<Identity>;
    /// Makes a context and builds the kernels. Both last as long as the process.
    fn open(self: Box<Self>, image: &'static [u8]) -> Result<&'static dyn Api>;
}

pub fn find(assignment: &Assignment) -> Result<Box<dyn Device>> {
    Ok(match (&assignment.library, assignment.backend) {
        (Some(library), backend) => {
            Box::new(ur_device::Listed::find(library, backend, assignment.ours)?)
        }
        (None, Backend::Cuda) => Box::new(cuda::Listed::find()?),
        (None, Backend::Opencl) => Box::new(opencl::Listed::find()?),
    })
}

/// Code that is lent some memory for the length of a call.
pub type Borrower<'a> = &'a mut dyn FnMut(Span) -> Result<()>;

/// Code that gets some memory, lends it, and gives it back.
pub type Lender<'a> = &'a dyn Fn(Borrower) -> Result<()>;

pub trait Api: Sync {
    /// Also makes the calling thread ready to use the device.
    fn queue(&'static self, kind: QueueKind) -> Result<Queue>;
    fn kernel(&'static self, name: &CStr) -> Result<Kernel>;
    fn allocate(&'static self, place: Place, bytes: usize) -> Result<Memory>;
    fn buffer(&'static self, contents: &[u32]) -> Result<Buffer>;
    /// Only `Owned` calls this, once for each object.
    fn release(&self, class: Class, handle: usize) -> Result<()>;

    fn launch(&self, queue: &Queue, launch: &Launch) -> Result<()>;
    fn launch_with_event(
        &'static self,
        queue: &Queue,
        launch: &Launch,
        after: Option<&Event>,
    ) -> Result<Event>;
    fn barrier(&self, queue: &Queue) -> Result<()>;
    /// Makes an in-order queue wait for events.
    fn enqueue_wait(&self, queue: &Queue, events: &WaitList) -> Result<()>;
    fn finish(&self, queue: &Queue) -> Result<()>;
    fn wait(&self, event: &Event) -> Result<()>;
    /// How long a finished command on a profiling queue ran.
    fn duration(&self, event: &Event) -> Result<Duration>;

    fn is_device_memory(&self, span: Span) -> Result<bool>;
    fn upload(&self, queue: &Queue, to: Span, from: &[u32]) -> Result<()>;
    fn download(&self, queue: &Queue, to: &mut [u32], from: Span) -> Result<()>;
    fn copy(&self, queue: &Queue, to: Span, from: Span) -> Result<()>;
    fn fill(&self, queue: &Queue, to: Span, pattern: &[u32]) -> Result<()>;
    fn read_buffer(&self, queue: &Queue, to: &mut [u32], from: &Buffer) -> Result<()>;
    /// Reads a rectangle of the buffer into tightly packed rows.
    fn read_rect(&self, queue: &Queue, to: &mut [u32], from: &Buffer, rect: Rect) -> Result<()>;

    /// An image of `side` by `side` pixels, each four unsigned bytes.
    fn image(&'static self, side: usize) -> Result<Image>;
    fn write_image(&self, queue: &Queue, to: &Image, from: &[u32]) -> Result<()>;
    fn read_image(&self, queue: &Queue, to: &mut [u32], from: &Image) -> Result<()>;

    fn read(&self, queue: &Queue, from: Span) -> Result<Vec<u32>> {
        let mut words = vec![0; from.bytes() / 4];
        self.download(queue, &mut words, from)?;
        Ok(words)
    }

    // The rest have no equivalent in some raw driver.

    /// For what only UR has.
    fn ur(&self) -> Result<&Ur> {
        unsupported("UR")
    }
    fn fill_2d(&self, _: &Queue, _to: Span, _: Rect, _pattern: &[u32]) -> Result<()> {
        unsupported("2D fill")
    }
    fn copy_2d(&self, _: &Queue, _to: Span, _from: Span, _: Rect) -> Result<()> {
        unsupported("2D copy")
    }
    /// Maps the whole buffer for reading and writing, lends it, and enqueues the unmap.
    fn map(&self, _: &Queue, _: &Buffer, _edit: &mut dyn FnMut(&mut [u32])) -> Result<()> {
        unsupported("mapping")
    }
    /// Enqueues a host task that adds one to the counter.
    fn host_task(&self, _: &Queue, _: &'static AtomicUsize) -> Result<()> {
        unsupported("a host task")
    }
    /// Adds one to the counter when the event completes.
    fn on_completion(&self, _: &Event, _: &'static AtomicUsize) -> Result<()> {
        unsupported("an event callback")
    }
    /// Enqueues an allocation, lends it, and enqueues the free.
    fn with_ordered_memory(
        &self,
        _: &Queue,
        _: ur_usm_type_t,
        _bytes: usize,
        _: Borrower,
    ) -> Result<()> {
        unsupported("stream-ordered allocation")
    }
    /// Maps new physical memory at a new address, lends it, and undoes it all.
    fn with_virtual_memory(&self, _bytes: usize, _: Borrower) -> Result<()> {
        unsupported("virtual memory")
    }
    fn reusable_event(&'static self) -> Result<Event> {
        unsupported("a reusable event")
    }
    /// Enqueues a barrier that signals a reusable event.
    fn signal(&self, _: &Queue, _: &Event) -> Result<()> {
        unsupported("a reusable event")
    }
    /// Builds and finalizes a chain of launches.
    fn record(&'static self, _: &[Launch], _updatable: bool) -> Result<Recording> {
        unsupported("a command buffer")
    }
    /// Gives each recorded launch the `value` of its counterpart.
    fn update(&self, _: &Recording, _: &[Launch]) -> Result<()> {
        unsupported("a command buffer update")
    }
    fn replay(&self, _: &Queue, _: &Recording) -> Result<()> {
        unsupported("a command buffer")
    }
}

fn counter_as_data(counter: &'static AtomicUsize) -> *mut c_void {
    std::ptr::from_ref(counter).cast_mut().cast()
}

/// # Safety
/// `data` must come from `counter_as_data`.
unsafe extern "C" fn count_one(data: *mut c_void) {
    // SAFETY: the counter is static.
    unsafe { &*data.cast::<AtomicUsize>() }.fetch_add(1, Ordering::Release);
}

/// The time between two profiling stamps in nanoseconds.
fn interval(start: u64, end: u64) -> Result<Duration> {
    let length = end
        .checked_sub(start)
        .context("a command ended before it started")?;
    Ok(Duration::from_nanos(length))
}

/// Runs a C query for a string, given as (capacity, destination).
fn text(query: impl FnOnce(usize, *mut c_void) -> Result<()>) -> Result<String> {
    let mut bytes = [0u8; 1024];
    query(bytes.len(), bytes.as_mut_ptr().cast())?;
    Ok(CStr::from_bytes_until_nul(&bytes)?
        .to_string_lossy()
        .into_owned())
}

/// Declares a table of driver functions with checked results. A function that the driver lacks
/// answers `Unsupported`.
macro_rules! driver_calls {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $output:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Calls {
            $($name: Option<unsafe extern "C" fn($($type),*) -> $output>,)*
        }

        #[allow(non_snake_case)]
        impl Calls {
            /// `lookup` gives null or the function of that name.
            pub fn resolve(lookup: impl Fn(&str) -> *mut std::ffi::c_void) -> Self {
                Self {
                    // SAFETY: null becomes `None`, and calling the others is unsafe in turn.
                    $($name: unsafe {
                        std::mem::transmute::<
                            *mut std::ffi::c_void,
                            Option<unsafe extern "C" fn($($type),*) -> $output>,
                        >(lookup(stringify!($name)))
                    },)*
                }
            }

            $(#[inline]
            pub unsafe fn $name(&self, $($arg: $type),*) -> anyhow::Result<<$output as $crate::api::Returned>::Value> {
                let name = stringify!($name);
                let Some(function) = self.$name else { return $crate::api::unsupported(name) };
                // SAFETY: the caller keeps to the function's contract.
                $crate::api::Returned::check(unsafe { function($($arg),*) }, name)
            })*
        }
    };
}
use driver_calls;

/// What a driver function returns.
pub trait Returned {
    type Value;
    fn check(self, function: &'static str) -> Result<Self::Value>;
}

/// Opens a driver library for the rest of the process, and gives its symbol look-up.
fn open_driver(name: &str) -> Result<impl Fn(&str) -> *mut c_void + Copy + use<>> {
    // SAFETY: a vendor's driver is made to be loaded.
    let library = &*Box::leak(Box::new(unsafe { libloading::Library::new(name) }?));
    Ok(move |symbol: &str| {
        // SAFETY: only the symbol's address is read.
        unsafe { library.get(symbol.as_bytes()) }.map_or(std::ptr::null_mut(), |address| *address)
    })
}
