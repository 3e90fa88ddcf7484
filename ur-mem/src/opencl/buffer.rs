//! An OpenCL buffer.

use ur_context::Context;
use ur_core::{Addr, NativeOwnership, Ref, Result, ensure};
use ur_device::Device;
use ur_driver::opencl::{self as driver, sys::*};
use ur_sys::ur_mem_flags_t as Flags;

const ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;

pub struct Buffer {
    pub raw: driver::Mem,
}

/// OpenCL's flags for a memory object. They have UR's bits, but allow fewer combinations.
pub fn flags(flags: Flags, has_contents: bool) -> cl_mem_flags {
    let given = u64::from(flags.0);
    let access = if (given & ACCESS).is_power_of_two() {
        given & ACCESS
    } else {
        CL_MEM_READ_WRITE
    };
    access
        | match has_contents {
            true if given & CL_MEM_USE_HOST_PTR != 0 => CL_MEM_USE_HOST_PTR,
            true => given & CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR,
            false => given & CL_MEM_ALLOC_HOST_PTR,
        }
}

impl Buffer {
    pub(crate) fn new(
        context: &Context,
        wanted: Flags,
        size: usize,
        contents: Option<Addr>,
    ) -> Result<Self> {
        let (native, flags) = (context.native.opencl()?, flags(wanted, contents.is_some()));
        // A size that a device does not take is for the driver to refuse.
        let suits = |device: &Ref<Device>| {
            let limit = device.native.opencl().map_or(0, |it| it.largest_allocation);
            (driver::WORTH_HUGE_PAGES..=limit).contains(&size)
        };
        let is_ours_to_place = native.platform.usm_is_system_memory
            && flags & CL_MEM_USE_HOST_PTR == 0
            && context.devices.iter().all(suits);
        let raw = native.with_room(|| match is_ours_to_place {
            true => driver::Mem::in_huge_pages(&native.raw, flags & ACCESS, size, contents),
            false => driver::Mem::buffer(&native.raw, flags, size, contents),
        })?;
        Ok(Self { raw })
    }

    /// The buffer, its size and its flags.
    pub(crate) fn import(
        context: &Context,
        handle: usize,
        ownership: NativeOwnership,
    ) -> Result<(Self, usize, Flags)> {
        let raw = driver::Mem::borrow(handle)?;
        ensure!(
            raw.info(CL_MEM_CONTEXT).value::<usize>()? == context.native.opencl()?.raw.native(),
            ERROR_INVALID_CONTEXT,
            "the memory object is of another context"
        );
        let size = raw.info(CL_MEM_SIZE).value()?;
        let access = raw.info(CL_MEM_FLAGS).value::<u64>()? & ACCESS;
        raw.settle(ownership);
        Ok((
            Self { raw },
            size,
            Flags(access.max(CL_MEM_READ_WRITE) as u32),
        ))
    }

    pub(crate) fn part(&self, wanted: Flags, origin: usize, size: usize) -> Result<Self> {
        let access = if u64::from(wanted.0) & ACCESS == 0 {
            0
        } else {
            flags(wanted, false) & ACCESS
        };
        Ok(Self {
            raw: self.raw.part(access, origin, size)?,
        })
    }
}
