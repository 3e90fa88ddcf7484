//! One OpenCL command, as plain data that a queue or a recording can take.

use std::ptr;

use opencl_sys::*;
use ur_core::{Addr, Extent, Fallible, Layout, Result};

use super::handle::list;
use super::{Event, Kernel, Mem, Platform, Queue, call};

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// USM or plain host memory.
    Address(Addr),
    Buffer(&'a Mem),
}

/// Axes beyond `dimensions` have size 1 and offset 0.
#[derive(Clone, Copy)]
pub struct Range {
    pub dimensions: usize,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// With an empty wait list, follows every earlier command.
    Marker,
    /// A marker that every later command follows.
    Barrier,
    /// Each end has an offset.
    Copy {
        target: (Operand<'a>, usize),
        source: (Operand<'a>, usize),
        size: usize,
    },
    /// A copy that the driver keeps no account of. Needs [`Platform::usm_is_system_memory`].
    SystemCopy {
        target: Addr,
        source: Addr,
        size: usize,
    },
    /// At least one end is a buffer. With several slices, row pitches divide slice pitches.
    CopyBox {
        target: (Operand<'a>, Layout),
        source: (Operand<'a>, Layout),
        extent: Extent,
    },
    /// The pattern's size is a power of two up to 128, and the target is aligned to it.
    Fill {
        target: (Operand<'a>, usize),
        size: usize,
        pattern: &'a [u8],
    },
    Migrate {
        start: Addr,
        size: usize,
        to_host: bool,
    },
    /// With the arguments as they are set.
    Launch {
        kernel: &'a Kernel,
        range: &'a Range,
    },
    /// Any other `clEnqueue*` call. It need not honour [`Call::blocking`] unless `can_block` is set.
    Other {
        can_block: bool,
        enqueue: &'a dyn Fn(&Call) -> Result<()>,
    },
}

/// The arguments that all `clEnqueue*` functions share.
pub struct Call {
    pub platform: &'static Platform,
    pub queue: cl_command_queue,
    pub blocking: cl_bool,
    pub wait_count: cl_uint,
    pub waits: *const cl_event,
    pub event: *mut cl_event,
}

impl Step<'_> {
    /// Whether the driver can wait for it with no event. A blocking write does not: it may return
    /// as soon as its source has been copied.
    #[inline]
    pub fn can_block(&self) -> bool {
        use Operand::Buffer;
        match self {
            Self::Copy {
                target: (Buffer(_), _),
                ..
            }
            | Self::CopyBox {
                target: (Buffer(_), _),
                ..
            } => false,
            Self::Copy { .. } | Self::SystemCopy { .. } | Self::CopyBox { .. } => true,
            Self::Other { can_block, .. } => *can_block,
            _ => false,
        }
    }

    /// Gives its event if `mark` is set. `blocking` needs [`Step::can_block`].
    #[inline]
    pub fn enqueue(
        &self,
        platform: &'static Platform,
        queue: &Queue,
        waits: &[&Event],
        blocking: bool,
        mark: bool,
    ) -> Result<Option<Event>> {
        let (events, mut waits) = (waits, smallvec::SmallVec::<_, 16>::new());
        waits.try_extend(events.iter().map(|event| event.raw()))?;
        let mut event = ptr::null_mut();
        let call = Call {
            platform,
            queue: queue.raw(),
            blocking: blocking.into(),
            wait_count: waits.len() as u32,
            waits: list(&waits),
            event: if mark {
                &raw mut event
            } else {
                ptr::null_mut()
            },
        };
        // SAFETY: the call's handles and lists are alive, and the event that it makes is ours.
        unsafe {
            self.call(&call)?;
            mark.then(|| Event::adopt(event)).transpose()
        }
    }

    /// # Safety
    /// The parts of `call` are alive.
    #[inline]
    unsafe fn call(&self, call: &Call) -> Result<()> {
        use Operand::{Address, Buffer};
        let Call {
            platform,
            queue,
            blocking,
            wait_count: count,
            waits,
            event,
        } = *call;
        // SAFETY: as the caller promises. The program vouches for addresses, the driver checks ranges
        // of buffers, and patterns and arrays have their stated sizes.
        unsafe {
            match *self {
                Self::Marker => call!(clEnqueueMarkerWithWaitList(queue, count, waits, event)),
                Self::Barrier => call!(clEnqueueBarrierWithWaitList(queue, count, waits, event)),
                Self::Copy {
                    target: (target, to),
                    source: (source, from),
                    size,
                } => match (target, source) {
                    (Address(target), Address(source)) => call!(
                        platform,
                        clEnqueueMemcpyINTEL(
                            queue,
                            blocking,
                            (target + to).pointer(),
                            (source + from).pointer(),
                            size,
                            count,
                            waits,
                            event
                        )
                    ),
                    (Address(target), Buffer(source)) => call!(clEnqueueReadBuffer(
                        queue,
                        source.raw(),
                        blocking,
                        from,
                        size,
                        (target + to).pointer(),
                        count,
                        waits,
                        event
                    )),
                    (Buffer(target), Address(source)) => call!(clEnqueueWriteBuffer(
                        queue,
                        target.raw(),
                        blocking,
                        to,
                        size,
                        (source + from).pointer(),
                        count,
                        waits,
                        event
                    )),
                    (Buffer(target), Buffer(source)) => call!(clEnqueueCopyBuffer(
                        queue,
                        source.raw(),
                        target.raw(),
                        from,
                        to,
                        size,
                        count,
                        waits,
                        event
                    )),
                },
                Self::SystemCopy {
                    target,
                    source,
                    size,
                } => call!(clEnqueueSVMMemcpy(
                    queue,
                    blocking,
                    target.pointer(),
                    source.pointer(),
                    size,
                    count,
                    waits,
                    event
                )),
                Self::CopyBox {
                    target: (target, to),
                    source: (source, from),
                    extent,
                } => {
                    let ((to, to_row, to_slice), (from, from_row, from_slice)) =
                        (Self::rectangle(to, extent), Self::rectangle(from, extent));
                    let region = [extent.width, extent.height, extent.depth];
                    let (to, from, region) = (to.as_ptr(), from.as_ptr(), region.as_ptr());
                    match (target, source) {
                        (Address(_), Address(_)) => Err(ur_core::Error::unsupported()),
                        (Address(target), Buffer(source)) => call!(clEnqueueReadBufferRect(
                            queue,
                            source.raw(),
                            blocking,
                            from,
                            to,
                            region,
                            from_row,
                            from_slice,
                            to_row,
                            to_slice,
                            target.pointer(),
                            count,
                            waits,
                            event
                        )),
                        (Buffer(target), Address(source)) => call!(clEnqueueWriteBufferRect(
                            queue,
                            target.raw(),
                            blocking,
                            to,
                            from,
                            region,
                            to_row,
                            to_slice,
                            from_row,
                            from_slice,
                            source.pointer(),
                            count,
                            waits,
                            event
                        )),
                        (Buffer(target), Buffer(source)) => call!(clEnqueueCopyBufferRect(
                            queue,
                            source.raw(),
                            target.raw(),
                            from,
                            to,
                            region,
                            from_row,
                            from_slice,
                            to_row,
                            to_slice,
                            count,
                            waits,
                            event
                        )),
                    }
                }
                Self::Fill {
                    target: (target, at),
                    size,
                    pattern,
                } => {
                    let (pattern, period) = (pattern.as_ptr().cast(), pattern.len());
                    match target {
                        Address(start) => call!(
                            platform,
                            clEnqueueMemFillINTEL(
                                queue,
                                (start + at).pointer(),
                                pattern,
                                period,
                                size,
                                count,
                                waits,
                                event
                            )
                        ),
                        Buffer(buffer) => call!(clEnqueueFillBuffer(
                            queue,
                            buffer.raw(),
                            pattern,
                            period,
                            at,
                            size,
                            count,
                            waits,
                            event
                        )),
                    }
                }
                Self::Migrate {
                    start,
                    size,
                    to_host,
                } => {
                    let flags = if to_host {
                        CL_MIGRATE_MEM_OBJECT_HOST
                    } else {
                        0
                    };
                    call!(
                        platform,
                        clEnqueueMigrateMemINTEL(
                            queue,
                            start.pointer(),
                            size,
                            flags,
                            count,
                            waits,
                            event
                        )
                    )
                }
                Self::Launch { kernel, range } => {
                    let local = range
                        .local
                        .as_ref()
                        .map_or(ptr::null(), |local| local.as_ptr());
                    let offset = if range.offset == [0; 3] {
                        ptr::null()
                    } else {
                        range.offset.as_ptr()
                    };
                    call!(clEnqueueNDRangeKernel(
                        queue,
                        kernel.raw(),
                        range.dimensions.min(3) as u32,
                        offset,
                        range.global.as_ptr(),
                        local,
                        count,
                        waits,
                        event
                    ))
                }
                Self::Other { enqueue, .. } => enqueue(call),
            }
        }
    }

    /// A box's origin, row pitch and slice pitch, as the `*Rect` functions take them.
    pub fn rectangle(layout: Layout, extent: Extent) -> ([usize; 3], usize, usize) {
        let Layout {
            offset,
            row_pitch,
            slice_pitch,
        } = layout;
        if extent.depth == 1 {
            return ([offset % row_pitch, offset / row_pitch, 0], row_pitch, 0);
        }
        let origin = [
            offset % row_pitch,
            offset % slice_pitch / row_pitch,
            offset / slice_pitch,
        ];
        (origin, row_pitch, slice_pitch)
    }
}
