//! Buffers and unified shared memory.

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use opencl_sys::*;
use ur_core::leaks::{self, Owner};
use ur_core::{Addr, Result, ensure};
use ur_sys::ur_usm_type_t as Kind;

use super::{Call, Context, Device, Mem, Platform, call, create, info};

static FREES: AtomicU64 = AtomicU64::new(0);

/// Changes whenever USM is freed, after which its address may name another allocation.
#[inline]
pub fn free_count() -> u64 {
    FREES.load(Ordering::Acquire)
}

/// What the driver knows about an allocation.
pub struct UsmFacts {
    pub kind: Kind,
    pub start: Addr,
    pub size: usize,
    /// The native handle of its device, or 0.
    pub device: usize,
}

impl Mem {
    pub fn buffer(
        context: &Context,
        flags: cl_mem_flags,
        size: usize,
        host: Option<Addr>,
    ) -> Result<Self> {
        // SAFETY: the program vouches for its memory.
        unsafe {
            Self::adopt(create!(clCreateBuffer(
                context.raw(),
                flags,
                size,
                host.unwrap_or_default().pointer()
            ))?)
        }
    }

    pub fn part(&self, flags: cl_mem_flags, origin: usize, size: usize) -> Result<Self> {
        let region = cl_buffer_region { origin, size };
        // SAFETY: the description is of the stated type.
        unsafe {
            Self::adopt(create!(clCreateSubBuffer(
                self.raw(),
                flags,
                CL_BUFFER_CREATE_TYPE_REGION,
                (&raw const region).cast()
            ))?)
        }
    }
}

impl Call {
    pub fn map(
        &self,
        buffer: &Mem,
        mode: cl_map_flags,
        offset: usize,
        size: usize,
    ) -> Result<Addr> {
        // SAFETY: the call's parts and the buffer are alive.
        let mapped = unsafe {
            create!(clEnqueueMapBuffer(
                self.queue,
                buffer.raw(),
                self.blocking,
                mode,
                offset,
                size,
                self.wait_count,
                self.waits,
                self.event
            ))
        };
        mapped.map(|mapped| Addr::of(mapped))
    }

    pub fn unmap(&self, mem: &Mem, mapped: Addr) -> Result<()> {
        // SAFETY: the call's parts and the object are alive, and the driver checks the address.
        unsafe {
            call!(clEnqueueUnmapMemObject(
                self.queue,
                mem.raw(),
                mapped.pointer(),
                self.wait_count,
                self.waits,
                self.event
            ))
        }
    }
}

impl Platform {
    pub fn has_usm(&self) -> bool {
        self.extensions.clMemBlockingFreeINTEL.is_some()
    }

    /// An `alignment` of 0 is the driver's default.
    pub fn allocate(
        &self,
        context: &Context,
        device: &Device,
        kind: Kind,
        size: usize,
        alignment: u32,
    ) -> Result<Addr> {
        let (context, device, none) = (context.raw(), device.raw(), ptr::null());
        // SAFETY: the handles are alive.
        let start = unsafe {
            match kind {
                Kind::HOST => create!(self, clHostMemAllocINTEL(context, none, size, alignment)),
                Kind::SHARED => create!(
                    self,
                    clSharedMemAllocINTEL(context, device, none, size, alignment)
                ),
                _ => create!(
                    self,
                    clDeviceMemAllocINTEL(context, device, none, size, alignment)
                ),
            }
        }?;
        ensure!(!start.is_null(), ERROR_OUT_OF_DEVICE_MEMORY);
        leaks::count(Owner::Driver, "Memory", 1);
        if self.usm_is_system_memory {
            super::storage::advise_huge_pages(Addr::of(start), size);
        }
        Ok(Addr::of(start))
    }

    /// If `in_use`, the driver first waits for the commands that may use the memory.
    pub fn free(&self, context: &Context, start: Addr, in_use: bool) -> Result<()> {
        FREES.fetch_add(1, Ordering::AcqRel);
        leaks::count(Owner::Driver, "Memory", -1);
        // SAFETY: the driver checks that the address is an allocation.
        unsafe {
            if in_use {
                call!(self, clMemBlockingFreeINTEL(context.raw(), start.pointer()))
            } else {
                call!(self, clMemFreeINTEL(context.raw(), start.pointer()))
            }
        }
    }

    pub fn usm_facts(&self, context: &Context, address: Addr) -> Result<Option<UsmFacts>> {
        if !self.has_usm() {
            return Ok(None);
        }
        // SAFETY: any address may be asked about.
        let ask = |name| unsafe {
            info!(
                self,
                clGetMemAllocInfoINTEL(context.raw(), address.pointer(), name)
            )
        };
        let kind = match ask(CL_MEM_ALLOC_TYPE_INTEL).value()? {
            CL_MEM_TYPE_HOST_INTEL => Kind::HOST,
            CL_MEM_TYPE_DEVICE_INTEL => Kind::DEVICE,
            CL_MEM_TYPE_SHARED_INTEL => Kind::SHARED,
            _ => return Ok(None),
        };
        Ok(Some(UsmFacts {
            kind,
            start: Addr(ask(CL_MEM_ALLOC_BASE_PTR_INTEL).value()?),
            size: ask(CL_MEM_ALLOC_SIZE_INTEL).value()?,
            device: ask(CL_MEM_ALLOC_DEVICE_INTEL).value()?,
        }))
    }
}
