//! USM on OpenCL: the driver's allocations, listed in their context.

use std::sync::{Arc, Weak};

use ur_context::Context;
use ur_context::opencl::{Allocation, Allocations, free_when_unused};
use ur_core::{Addr, Error, Query, Ref, Result, ensure, error};
use ur_device::Device;
use ur_driver::opencl::{self as driver, workers};
use ur_event::{Command, Enqueue};
use ur_sys::{ur_command_t, ur_usm_alloc_info_t as Info, ur_usm_type_t};

use super::Description;

/// Drivers need not align to more than their widest vector.
const LARGEST_NATIVE_ALIGNMENT: usize = 128;

pub fn allocate(
    context: &Context,
    device: &Ref<Device>,
    kind: ur_usm_type_t,
    description: Description,
    size: usize,
) -> Result<Addr> {
    let (native, target) = (context.native.opencl()?, device.native.opencl()?);
    ensure!(
        size <= target.largest_allocation,
        ERROR_INVALID_USM_SIZE,
        "{size} bytes is more than can be allocated at once"
    );
    let alignment = description.alignment.max(1);
    if let Some(cached) = native.cache.take(device, kind, size, alignment) {
        let start = cached.start;
        native.allocations.insert(cached);
        return Ok(start);
    }
    let native_alignment = description.alignment.min(LARGEST_NATIVE_ALIGNMENT);
    let padding = alignment.saturating_sub(LARGEST_NATIVE_ALIGNMENT);
    let base = native.with_room(|| {
        native.platform.allocate(
            &native.raw,
            &target.raw,
            kind,
            size + padding,
            native_alignment as u32,
        )
    })?;
    let start = Addr(base.0.next_multiple_of(alignment));
    native.allocations.insert(Allocation {
        start,
        size,
        kind,
        device: device.clone(),
        base,
    });
    Ok(start)
}

/// Frees an allocation when this is dropped, unless its context is gone.
pub struct Slab {
    allocations: Weak<Allocations>,
    platform: &'static driver::Platform,
    context: driver::Context,
    start: Addr,
}

impl Slab {
    pub fn new(context: &ur_context::opencl::Context, start: Addr) -> Self {
        Self {
            allocations: Arc::downgrade(&context.allocations),
            platform: context.platform,
            context: context.raw.clone(),
            start,
        }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        if let Some(allocation) = self
            .allocations
            .upgrade()
            .and_then(|allocations| allocations.remove(self.start))
        {
            _ = free_when_unused(self.platform, &self.context, allocation.base, false);
        }
    }
}

pub fn free_after(
    context: &Context,
    start: Addr,
    enqueue: Enqueue,
    command: &impl Command,
) -> Result<()> {
    let native = context.native.opencl()?;
    let is_listed = native.allocations.find(start, |found| found.start == start) == Some(true);
    ensure!(
        is_listed,
        ERROR_INVALID_MEM_OBJECT,
        "{:#x} is not an allocation of this context",
        start.0
    );
    let event = Enqueue::for_event(
        enqueue.queue,
        enqueue.waits,
        ur_command_t::ENQUEUE_USM_FREE_EXP,
        command,
    )?;
    enqueue.queue.flush()?;
    if let Some(Allocation { base, .. }) = native.allocations.remove(start) {
        let (platform, raw) = (native.platform, native.raw.clone());
        event
            .native
            .opencl()?
            .raw
            .when(driver::sys::CL_COMPLETE, move |_| {
                _ = platform.free(&raw, base, false)
            })?;
    }
    enqueue.event.set(event);
    Ok(())
}

pub fn free(context: &Ref<Context>, start: Addr) -> Result<()> {
    let native = context.native.opencl()?;
    let base = match native.allocations.remove(start) {
        Some(allocation) if !workers::is_worker() => return native.free(allocation),
        Some(allocation) => Some(allocation.base),
        None => unlisted(native, start)?
            .map(|facts| facts.start)
            .filter(|base| *base == start),
    };
    let base = base.ok_or_else(|| {
        error!(
            ERROR_INVALID_MEM_OBJECT,
            "{:#x} is not an allocation of this context", start.0
        )
    })?;
    native.free_base(base)
}

/// Memory that the program got from the driver itself works as USM too.
fn unlisted(
    context: &ur_context::opencl::Context,
    address: Addr,
) -> Result<Option<driver::UsmFacts>> {
    let facts = context.platform.usm_facts(&context.raw, address)?;
    Ok(facts.filter(|facts| !context.cache.holds(facts.start)))
}

pub fn info(context: &Context, address: Addr, name: Info, query: Query) -> Result<()> {
    let native = context.native.opencl()?;
    let listed = native.allocations.find(address, |found| {
        (found.kind, found.start, found.size, found.device.handle())
    });
    let found = match listed {
        Some(listed) => Some(listed),
        None => unlisted(native, address)?.map(|facts| {
            let owner = context
                .devices
                .iter()
                .find(|device| device.native_handle().is_ok_and(|own| own == facts.device));
            (
                facts.kind,
                facts.start,
                facts.size,
                owner.unwrap_or(&context.devices[0]).handle(),
            )
        }),
    };
    match (name, found) {
        (Info::TYPE, _) => query.value(found.map_or(ur_usm_type_t::UNKNOWN, |(kind, ..)| kind)),
        (_, None) => Err(error!(ERROR_INVALID_MEM_OBJECT)),
        (Info::BASE_PTR, Some((_, start, ..))) => query.value(start),
        (Info::SIZE, Some((_, _, size, _))) => query.value(size),
        (Info::DEVICE, Some((.., device))) => query.value(device),
        (Info::POOL, _) => query.value(Addr(0)),
        _ => Err(Error::unknown_query()),
    }
}
