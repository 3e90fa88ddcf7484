//! Memory commands on OpenCL.

mod buffer;
mod copy;
mod fill;
mod image;
mod map;
mod shared_copy;
pub(crate) mod shortcut;

use ur_core::{Backend, Result, log};
use ur_driver::opencl::{Operand, Step};
use ur_queue::opencl::Sink;
use ur_sys::{ur_device_type_t, ur_usm_migration_flags_t, ur_usm_type_t};

use crate::{Base, Hint, HintKind, Place};

pub use buffer::{Buffer, flags};
pub(crate) use copy::copy;
pub(crate) use fill::fill;
pub(crate) use image::{check_image, copy_image};
pub(crate) use map::{map, unmap};

fn operand(place: &Place) -> Result<Operand<'_>> {
    Ok(match &place.base {
        Base::Address(address) => Operand::Address(*address),
        Base::Buffer(buffer) => Operand::Buffer(&buffer.native.opencl()?.raw),
    })
}

pub(crate) fn hint(hint: &Hint, sink: &mut dyn Sink) -> Result<()> {
    let Hint { start, size, kind } = *hint;
    let context = sink.context();
    let is_shared = context
        .native
        .opencl()?
        .allocations
        .find(start, |found| found.kind)
        == Some(ur_usm_type_t::SHARED);
    match kind {
        // A CPU's memory is where it should be already.
        HintKind::Prefetch(_)
            if is_shared
                && (size == 0 || context.devices[sink.slot()].kind == ur_device_type_t::CPU) =>
        {
            Ok(())
        }
        HintKind::Prefetch(flags) if is_shared => sink.step(Step::Migrate {
            start,
            size,
            to_host: flags.contains(ur_usm_migration_flags_t::DEVICE_TO_HOST),
        }),
        _ => {
            log!(
                warn,
                Backend::OpenCl,
                "ignoring a hint: OpenCL defines no advice, and prefetches only shared memory"
            );
            Ok(())
        }
    }
}
