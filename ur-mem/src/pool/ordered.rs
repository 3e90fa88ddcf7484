//! Allocation and freeing in a queue's order. Neither is work for the device.

use smallvec::SmallVec;
use ur_core::{Addr, Fallible, Ref, Result, ensure};
use ur_event::{Command, Enqueue};
use ur_queue::gpu::{Ordering, Role, Sink};
use ur_sys::{ur_command_t as Kind, ur_usm_type_t};

use super::moment::{Moment, Position};
use super::{Class, Ledger, Pool};
use crate::usm::{self, Description};

/// Only waits for its wait list. Unlike a marker, it cannot be captured into a graph.
#[derive(Clone, Copy)]
struct Turn;

impl Command for Turn {
    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Compute)
    }

    fn gpu(&self, _: &mut dyn Sink) -> Result<()> {
        Ok(())
    }

    fn opencl(&self, _: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        Ok(())
    }
}

#[doc(alias = "urEnqueueUSMDeviceAllocExp")]
pub fn allocate_device(enqueue: Enqueue, pool: Option<&Ref<Pool>>, size: usize) -> Result<Addr> {
    allocate(
        enqueue,
        pool,
        ur_usm_type_t::DEVICE,
        Kind::ENQUEUE_USM_DEVICE_ALLOC_EXP,
        size,
    )
}

#[doc(alias = "urEnqueueUSMSharedAllocExp")]
pub fn allocate_shared(enqueue: Enqueue, pool: Option<&Ref<Pool>>, size: usize) -> Result<Addr> {
    allocate(
        enqueue,
        pool,
        ur_usm_type_t::SHARED,
        Kind::ENQUEUE_USM_SHARED_ALLOC_EXP,
        size,
    )
}

#[doc(alias = "urEnqueueUSMHostAllocExp")]
pub fn allocate_host(enqueue: Enqueue, pool: Option<&Ref<Pool>>, size: usize) -> Result<Addr> {
    allocate(
        enqueue,
        pool,
        ur_usm_type_t::HOST,
        Kind::ENQUEUE_USM_HOST_ALLOC_EXP,
        size,
    )
}

fn allocate(
    enqueue: Enqueue,
    pool: Option<&Ref<Pool>>,
    memory: ur_usm_type_t,
    kind: Kind,
    size: usize,
) -> Result<Addr> {
    let queue = enqueue.queue;
    let (context, ledger) = (&queue.context, Ledger::of(&queue.context));
    let arena = match pool {
        Some(pool) => pool.arena_in(context)?.clone(),
        None => ledger.devices[queue.slot].current(),
    };
    let waited = enqueue.waits.iter().filter_map(|event| Position::of(event));
    let mut follows = SmallVec::<_, 4>::new();
    follows.try_extend(Position::end_of(queue).into_iter().chain(waited))?;
    let start = ledger.lend(
        context,
        arena,
        Class::new(memory, queue.slot),
        Description::default(),
        size,
        &follows,
    )?;
    enqueue
        .submit(kind, &Turn)
        .map(|()| start)
        .inspect_err(|_| _ = usm::free(context, start))
}

/// Frees any USM of the context's. The allocation knows its pool, so the one named is not needed.
#[doc(alias = "urEnqueueUSMFreeExp")]
pub fn free(enqueue: Enqueue, mem: Addr) -> Result<()> {
    let (context, ledger) = (&enqueue.queue.context, Ledger::of(&enqueue.queue.context));
    let Some(lease) = ledger.remove(mem) else {
        ensure!(
            !ledger.has_slab_at(mem),
            ERROR_INVALID_MEM_OBJECT,
            "{:#x} has been freed already",
            mem.0
        );
        return usm::free_after(context, mem, enqueue, &Turn);
    };
    match submit_free(enqueue) {
        Ok(moment) => {
            lease.end(context, Some(moment));
            Ok(())
        }
        Err(error) => {
            ledger.restore(lease);
            Err(error)
        }
    }
}

fn submit_free(enqueue: Enqueue) -> Result<Moment> {
    let Enqueue {
        queue,
        waits,
        event,
    } = enqueue;
    if waits.is_empty()
        && let Some(moment) = Moment::end_of(queue)
    {
        return Enqueue {
            queue,
            waits,
            event,
        }
        .submit(Kind::ENQUEUE_USM_FREE_EXP, &Turn)
        .map(|()| moment);
    }
    let made = Enqueue::for_event(queue, waits, Kind::ENQUEUE_USM_FREE_EXP, &Turn)?;
    let moment = Moment::of(&made)?;
    event.set(made);
    Ok(moment)
}
