//! Memory commands on GPUs.

mod buffer;
mod builtin;
mod copy;
mod courier;
mod fill;
mod hint;
mod image;
mod map;
mod residence;
mod staging;

use ur_core::{Addr, Result};
use ur_queue::gpu::Sink;

use crate::{Access, Base, Place};

pub use buffer::Buffer;
pub(crate) use copy::copy;
pub(crate) use courier::try_copy;
pub(crate) use fill::fill;
pub(crate) use hint::{advice, hint};
pub(crate) use image::copy_image;
pub use image::{Image, ImageArguments};
pub(crate) use map::{Window, map, unmap};

/// The address of a box's first byte on the sink's device.
fn first_byte(place: &Place, sink: &mut dyn Sink, access: Access) -> Result<Addr> {
    let base = match &place.base {
        Base::Address(address) => *address,
        Base::Buffer(buffer) => buffer.native.gpu()?.address(sink, access)?,
    };
    Ok(base + place.layout.offset)
}
