//! An OpenCL buffer.

use ur_context::Context;
use ur_core::{Addr, NativeOwnership, Result, ensure, host_copy};
use ur_driver::opencl::{self as driver, Held, sys::*};
use ur_sys::ur_mem_flags_t as Flags;

const ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;

pub struct Buffer {
    pub raw: Held<driver::Mem>,
    /// Its contents, where the device is known to use them in the host's memory.
    pub(super) storage: Option<Addr>,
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

/// The same for an object over memory of ours.
pub(super) fn over_storage(flags: cl_mem_flags) -> cl_mem_flags {
    flags & ACCESS | CL_MEM_USE_HOST_PTR
}

/// The alignment at which the context's devices use `size` bytes of the host's in place, if any.
pub(super) fn storage_alignment(context: &Context, size: usize) -> Option<usize> {
    let is_shared = context.native.opencl().ok()?.platform.usm_is_system_memory;
    context
        .devices
        .iter()
        .try_fold(size_of::<usize>(), |most, device| {
            let device = device.native.opencl().ok()?;
            // A size that a device does not take is for the driver to refuse.
            (is_shared && (1..=device.largest_allocation).contains(&size))
                .then_some(most.max(device.buffer_alignment))
        })
}

impl Buffer {
    pub(crate) fn new(
        context: &Context,
        wanted: Flags,
        size: usize,
        contents: Option<Addr>,
    ) -> Result<Self> {
        let (native, flags) = (context.native.opencl()?, flags(wanted, contents.is_some()));
        let alignment = storage_alignment(context, size);
        native.with_room(|| match alignment {
            Some(alignment) if flags & CL_MEM_USE_HOST_PTR == 0 => {
                Self::with_storage(size, alignment, |storage| {
                    contents.inspect(|contents| host_copy::plain(storage, *contents, size));
                    driver::Mem::buffer(&native.raw, over_storage(flags), size, Some(storage))
                })
            }
            _ => Ok(Self {
                raw: driver::Mem::buffer(&native.raw, flags, size, contents)?.into(),
                storage: contents
                    .filter(|own| alignment.is_some_and(|it| own.0.is_multiple_of(it))),
            }),
        })
    }

    pub(super) fn with_storage(
        size: usize,
        alignment: usize,
        make: impl FnOnce(Addr) -> Result<driver::Mem>,
    ) -> Result<Self> {
        let (raw, storage) = driver::Mem::with_storage(size, alignment, make)?;
        let (raw, storage) = (raw.into(), Some(storage));
        Ok(Self { raw, storage })
    }

    /// Asks the driver no more than whose it is. The rest waits until a command or a query needs it.
    #[inline]
    pub(crate) fn import(
        context: &Context,
        handle: usize,
        ownership: NativeOwnership,
    ) -> Result<Self> {
        let mut raw = Held::<driver::Mem>::lent(handle)?;
        ensure!(
            raw.info(CL_MEM_CONTEXT).value::<usize>()? == context.native.opencl()?.raw.native(),
            ERROR_INVALID_CONTEXT,
            "the memory object is of another context"
        );
        raw.settle(ownership);
        Ok(Self { raw, storage: None })
    }

    pub(crate) fn size(&self) -> Result<usize> {
        self.raw.info(CL_MEM_SIZE).value()
    }

    /// What kernels may do to it.
    pub(crate) fn access(&self) -> Result<Flags> {
        let access = self.raw.info(CL_MEM_FLAGS).value::<u64>()? & ACCESS;
        Ok(Flags(access.max(CL_MEM_READ_WRITE) as u32))
    }

    pub(crate) fn part(&self, wanted: Flags, origin: usize, size: usize) -> Result<Self> {
        let access = if u64::from(wanted.0) & ACCESS == 0 {
            0
        } else {
            flags(wanted, false) & ACCESS
        };
        // The part counts as a user, so the program's last release of the whole would go unseen.
        self.raw.outlive_loan();
        Ok(Self {
            raw: self.raw.part(access, origin, size)?.into(),
            storage: self.storage.map(|storage| storage + origin),
        })
    }
}
