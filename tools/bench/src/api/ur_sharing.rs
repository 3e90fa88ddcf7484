//! UR's pools, its virtual memory, and its ways of sharing.

use std::{
    os::fd::{FromRawFd, OwnedFd},
    ptr::null,
};

use anyhow::Result;
use ur_client::{Queries, call, descriptor};
use ur_sys::*;

use super::{
    Borrower, Event, EventInfo, Lender, Owned, Span,
    ur::{Ur, created, explain, ur},
};

impl Ur {
    /// Makes a pool, and lends a function that allocates from it, lends the memory and frees it.
    pub fn with_pool(
        &self,
        flags: ur_usm_pool_flags_t,
        bytes: usize,
        user: &mut dyn FnMut(Lender) -> Result<()>,
    ) -> Result<()> {
        let (context, device) = (self.context.raw(), self.device.raw());
        let mut description = descriptor!(ur_usm_pool_desc_t, USM_POOL_DESC, flags: flags);
        let pool = created(|out| ur!(self.urUSMPoolCreate(context, &mut description, out)))?;
        user(&|borrower| {
            let address = created(|out| {
                ur!(self.urUSMDeviceAlloc(context, device, null(), pool as _, bytes, out))
            })?;
            borrower(Span::new(address, bytes))?;
            ur!(self.urUSMFree(context, address as _))
        })?;
        ur!(self.urUSMPoolRelease(pool as _))
    }

    /// Pins plain host memory, lends it, and unpins it.
    pub fn with_registered(&self, words: &mut [u32], borrower: Borrower) -> Result<()> {
        let (context, start, bytes) = (
            self.context.raw(),
            words.as_mut_ptr().cast(),
            size_of_val(words),
        );
        ur!(self.urUSMHostAllocRegisterExp(context, start, bytes, null()))?;
        borrower(Span::new(start as usize, bytes))?;
        ur!(self.urUSMHostAllocUnregisterExp(context, start))
    }

    /// Allocates exportable memory, makes a descriptor for it, lends it, and undoes it all.
    pub fn with_exported(&self, bytes: usize, borrower: Borrower) -> Result<()> {
        let (context, device, kind) = (
            self.context.raw(),
            self.device.raw(),
            ur_exp_external_mem_type_t::OPAQUE_FD,
        );
        let address = created(|out| {
            ur!(self.urMemoryExportAllocExportableMemoryExp(context, device, 0, bytes, kind, out))
        })?;
        let mut descriptor = -1;
        ur!(self.urMemoryExportExportMemoryHandleExp(
            context,
            device,
            kind,
            address as _,
            (&raw mut descriptor).cast()
        ))?;
        // SAFETY: the descriptor is the caller's.
        drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
        borrower(Span::new(address, bytes))?;
        ur!(self.urMemoryExportFreeExportableMemoryExp(context, device, address as _))
    }

    /// Gets the handle by which another process would open the memory, and puts it back.
    pub fn offer(&self, memory: Span) -> Result<()> {
        let (context, mut size) = (self.context.raw(), 0);
        let data = created(|out| {
            ur!(self.urIPCGetMemHandleExp(context, memory.address as _, out, &mut size))
        })?;
        anyhow::ensure!(size > 0, "the handle is empty");
        ur!(self.urIPCPutMemHandleExp(context, data as _))
    }

    /// Runs `user` while the adapter knows that plain memory will be copied often.
    pub fn with_imported(
        &self,
        words: *const [u32],
        user: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (context, start) = (self.context.raw(), words.cast_mut().cast());
        ur!(self.urUSMImportExp(context, start, 4 * words.len()))?;
        user()?;
        ur!(self.urUSMReleaseExp(context, start))
    }

    /// Lends new physical memory of at least `bytes`, with its size.
    pub(super) fn with_physical(
        &self,
        bytes: usize,
        flags: ur_physical_mem_flags_t,
        user: impl FnOnce(ur_physical_mem_handle_t, usize) -> Result<()>,
    ) -> Result<()> {
        let (context, device) = (self.context.raw(), self.device.raw());
        let granularity = ur_client::queries(|name, size, to, length| {
            call!(
                self.library,
                urVirtualMemGranularityGetInfo(context, device, bytes, name, size, to, length)
            )
        });
        let granule = granularity
            .info(ur_virtual_mem_granularity_info_t::MINIMUM)
            .map_err(explain)?;
        let bytes = bytes.next_multiple_of(granule);
        let wanted =
            descriptor!(ur_physical_mem_properties_t, PHYSICAL_MEM_PROPERTIES, flags: flags);
        let memory =
            created(|out| ur!(self.urPhysicalMemCreate(context, device, bytes, &wanted, out)))?;
        user(memory as _, bytes)?;
        ur!(self.urPhysicalMemRelease(memory as _))
    }

    /// Lends physical memory at a new address.
    pub(super) fn with_mapped(
        &self,
        memory: ur_physical_mem_handle_t,
        bytes: usize,
        borrower: Borrower,
    ) -> Result<()> {
        let (context, access) = (
            self.context.raw(),
            ur_virtual_mem_access_flags_t::READ_WRITE,
        );
        let start = created(|out| ur!(self.urVirtualMemReserve(context, null(), bytes, out)))?;
        let span = Span::new(start, bytes);
        ur!(self.urVirtualMemMap(context, span.raw(), bytes, memory, 0, access))?;
        borrower(span)?;
        ur!(self.urVirtualMemUnmap(context, span.raw(), bytes))?;
        ur!(self.urVirtualMemFree(context, span.raw(), bytes))
    }

    /// Makes physical memory, opens it as another process would, lends that, and undoes it all.
    pub fn with_shared_physical(&self, bytes: usize, borrower: Borrower) -> Result<()> {
        self.require(
            ur_device_info_t::IPC_PHYSICAL_MEMORY_SUPPORT_EXP,
            "sharing physical memory",
        )?;
        let (context, device, mut size) = (self.context.raw(), self.device.raw(), 0);
        self.with_physical(
            bytes,
            ur_physical_mem_flags_t::ENABLE_IPC,
            |memory, bytes| {
                let data = created(|out| {
                    ur!(self.urIPCGetPhysMemHandleExp(context, memory, out, &mut size))
                })?;
                let opened = created(|out| {
                    ur!(self.urIPCOpenPhysMemHandleExp(context, device, data as _, size, out))
                })?;
                self.with_mapped(opened as _, bytes, borrower)?;
                ur!(self.urIPCClosePhysMemHandleExp(context, opened as _))?;
                ur!(self.urIPCPutPhysMemHandleExp(context, data as _))
            },
        )
    }

    /// A reusable event, and the same as another process would open it.
    pub fn shared_event(&'static self) -> Result<[Event; 2]> {
        self.require(ur_device_info_t::IPC_EVENT_SUPPORT_EXP, "sharing an event")?;
        let (event, context, mut size) = (
            self.event_with(ur_exp_event_flags_t::IPC_EXP)?,
            self.context.raw(),
            0,
        );
        let data = created(|out| ur!(self.urIPCGetEventHandleExp(event.raw(), out, &mut size)))?;
        let opened =
            created(|out| ur!(self.urIPCOpenEventHandleExp(context, data as _, size, out)))?;
        ur!(self.urIPCPutEventHandleExp(context, data as _))?;
        Ok([event, Owned::new(self, opened, EventInfo)])
    }
}
