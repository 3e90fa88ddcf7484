//! Any UR library: a loader with one adapter, or ur-rs linked directly.

use std::{
    ffi::{CStr, CString, c_void},
    ptr::{null, null_mut},
    sync::atomic::AtomicUsize,
    time::Duration,
};

use anyhow::Result;
use ur_client::{self as client, Address, Arg, Library, Queries, call, descriptor};
use ur_sys::*;

use super::*;
use crate::script::GROUP_SIZE;

/// Calls an entry point, telling `Unsupported` from failure.
macro_rules! ur {
    ($api:ident.$function:ident($($argument:expr),*)) => {
        call!($api.library, $function($($argument),*)).map_err(explain)
    };
}
pub(super) use ur;

/// Calls an enqueue entry point with no wait list and no event.
macro_rules! enqueue {
    ($api:ident.$function:ident($queue:ident $(, $argument:expr)*)) => {
        ur!($api.$function($queue.raw() $(, $argument)*, 0, null(), null_mut()))
    };
}

#[cold]
pub(super) fn explain(error: client::Error) -> anyhow::Error {
    match error.status {
        // The loader answers `UNINITIALIZED` for a slot that the adapter left empty.
        ur_result_t::ERROR_UNSUPPORTED_FEATURE | ur_result_t::ERROR_UNINITIALIZED => {
            Unsupported(error.call).into()
        }
        _ => error.into(),
    }
}

impl<Info: Describes> Owned<Info> {
    pub(super) fn raw<T>(&self) -> *mut T {
        self.handle as _
    }
}

impl Span<'_> {
    pub(super) fn raw(self) -> *mut c_void {
        self.address as _
    }
}

pub struct Ur {
    pub library: &'static Library,
    pub adapter: &'static client::Adapter,
    pub device: client::Device,
    pub context: client::Context,
    pub program: client::Program,
}

const ORIGIN: ur_rect_offset_t = ur_rect_offset_t { x: 0, y: 0, z: 0 };

fn region(width: usize, height: usize) -> ur_rect_region_t {
    ur_rect_region_t {
        width: width as u64,
        height: height as u64,
        depth: 1,
    }
}

pub(super) fn image_of(side: usize) -> (ur_image_format_t, ur_image_desc_t) {
    let format = ur_image_format_t {
        channelOrder: ur_image_channel_order_t::RGBA,
        channelType: ur_image_channel_type_t::UNSIGNED_INT8,
    };
    let shape = descriptor!(ur_image_desc_t, IMAGE_DESC, type_: ur_mem_type_t::IMAGE2D, width: side, height: side, depth: 1);
    (format, shape)
}

/// The handle that `create` writes to its argument.
pub(super) fn created<T>(create: impl FnOnce(*mut *mut T) -> Result<()>) -> Result<usize> {
    let mut handle = null_mut();
    create(&mut handle)?;
    Ok(handle as usize)
}

fn with_arguments<T>(
    launch: &Launch,
    value: &[u8],
    call: impl FnOnce(u32, *const ur_exp_kernel_arg_properties_t) -> T,
) -> T {
    let data = match launch.data {
        Data::Usm(span) => Arg::Pointer(Address(span.address)),
        Data::Buffer(buffer) => Arg::Memory(buffer.raw(), ur_mem_flags_t::READ_WRITE),
    };
    let arguments = [data.raw(0), Arg::Value(value).raw(1)];
    call(arguments.len() as u32, arguments.as_ptr())
}

impl Ur {
    fn submit(
        &self,
        queue: &Queue,
        launch: &Launch,
        value: &[u8],
        after: Option<&Event>,
        event: *mut ur_event_handle_t,
    ) -> Result<()> {
        let after = after.map(Event::raw);
        let (waits, wait_list) = after
            .as_ref()
            .map_or((0, null()), |event| (1, &raw const *event));
        let (queue, kernel) = (queue.raw(), launch.kernel.raw());
        with_arguments(launch, value, |count, arguments| {
            ur!(self.urEnqueueKernelLaunchWithArgsExp(
                queue,
                kernel,
                1,
                null(),
                &launch.items,
                &GROUP_SIZE,
                count,
                arguments,
                null(),
                waits,
                wait_list,
                event
            ))
        })
    }

    /// The kernel of `kernels/wide.cpp` whose arguments have so many bytes.
    pub fn wide_kernel(&'static self, image: &'static [u8], bytes: usize) -> Result<Kernel> {
        if self
            .device
            .info::<usize>(ur_device_info_t::MAX_PARAMETER_SIZE)?
            < bytes
        {
            return unsupported("so large an argument");
        }
        let program = self
            .context
            .program_from_binary(&[&self.device], image, &[])?;
        program.build(&self.context, c"")?;
        let kernel = program.kernel(&CString::new(format!("__sycl_kernel_wide_{bytes}"))?)?;
        Ok(Owned::new(self, kernel.into_raw() as usize, KernelInfo))
    }

    /// Launches such a kernel, with its value put at the end of `argument`.
    pub fn launch_wide(&self, queue: &Queue, launch: &Launch, argument: &mut [u8]) -> Result<()> {
        *argument.last_chunk_mut().expect("it has room") = launch.value.to_ne_bytes();
        self.submit(queue, launch, argument, None, null_mut())
    }

    pub(super) fn event_with(&'static self, flags: ur_exp_event_flags_t) -> Result<Event> {
        self.require(
            ur_device_info_t::REUSABLE_EVENTS_SUPPORT_EXP,
            "a reusable event",
        )?;
        let description = descriptor!(ur_exp_event_desc_t, EXP_EVENT_DESC, flags: flags);
        let event = created(|out| {
            ur!(self.urEventCreateExp(self.context.raw(), self.device.raw(), &description, out))
        })?;
        Ok(Owned::new(self, event, EventInfo))
    }

    /// Some adapters report a missing feature only through its device query.
    pub(super) fn require(&self, query: ur_device_info_t, feature: &'static str) -> Result<()> {
        match self.device.list::<u8>(query) {
            Ok(answer) if answer.iter().any(|&byte| byte != 0) => Ok(()),
            _ => unsupported(feature),
        }
    }
}

impl Api for Ur {
    fn ur(&self) -> Result<&Ur> {
        Ok(self)
    }

    fn queue(&'static self, kind: QueueKind) -> Result<Queue> {
        let flags = match kind {
            QueueKind::InOrder => ur_queue_flags_t::EMPTY,
            QueueKind::OutOfOrder => ur_queue_flags_t::OUT_OF_ORDER_EXEC_MODE_ENABLE,
            QueueKind::Profiled => ur_queue_flags_t::PROFILING_ENABLE,
        };
        let queue = self.context.queue(&self.device, flags).map_err(explain)?;
        Ok(Owned::new(self, queue.into_raw() as usize, kind))
    }

    fn kernel(&'static self, name: &CStr) -> Result<Kernel> {
        Ok(Owned::new(
            self,
            self.program.kernel(name)?.into_raw() as usize,
            KernelInfo,
        ))
    }

    fn allocate(&'static self, place: Place, bytes: usize) -> Result<Memory> {
        let (context, device) = (self.context.raw(), self.device.raw());
        let address = created(|out| match place {
            Place::Device => {
                ur!(self.urUSMDeviceAlloc(context, device, null(), null_mut(), bytes, out))
            }
            Place::Host => ur!(self.urUSMHostAlloc(context, null(), null_mut(), bytes, out)),
        })?;
        Ok(Owned::new(self, address, MemoryInfo { place, bytes }))
    }

    fn buffer(&'static self, contents: &[u32]) -> Result<Buffer> {
        let flags = ur_mem_flags_t::READ_WRITE | ur_mem_flags_t::ALLOC_COPY_HOST_POINTER;
        let (host, bytes) = (contents.as_ptr().cast_mut().cast(), size_of_val(contents));
        let properties = descriptor!(ur_buffer_properties_t, BUFFER_PROPERTIES, pHost: host);
        let buffer = created(|out| {
            ur!(self.urMemBufferCreate(self.context.raw(), flags, bytes, &properties, out))
        })?;
        Ok(Owned::new(self, buffer, BufferInfo { bytes }))
    }

    fn release(&self, class: Class, handle: usize) -> Result<()> {
        match class {
            Class::Queue => ur!(self.urQueueRelease(handle as _)),
            Class::Kernel => ur!(self.urKernelRelease(handle as _)),
            Class::Event => ur!(self.urEventRelease(handle as _)),
            Class::Memory(_) => ur!(self.urUSMFree(self.context.raw(), handle as _)),
            Class::Buffer | Class::Image => ur!(self.urMemRelease(handle as _)),
            Class::Recording => ur!(self.urCommandBufferReleaseExp(handle as _)),
        }
    }

    fn launch(&self, queue: &Queue, launch: &Launch) -> Result<()> {
        self.submit(queue, launch, &launch.value.to_ne_bytes(), None, null_mut())
    }

    fn launch_with_event(
        &'static self,
        queue: &Queue,
        launch: &Launch,
        after: Option<&Event>,
    ) -> Result<Event> {
        Ok(Owned::new(
            self,
            created(|out| self.submit(queue, launch, &launch.value.to_ne_bytes(), after, out))?,
            EventInfo,
        ))
    }

    fn barrier(&self, queue: &Queue) -> Result<()> {
        enqueue!(self.urEnqueueEventsWaitWithBarrier(queue))
    }

    fn enqueue_wait(&self, queue: &Queue, events: &WaitList) -> Result<()> {
        let events = &events.handles;
        ur!(self.urEnqueueEventsWait(
            queue.raw(),
            events.len() as u32,
            events.as_ptr().cast(),
            null_mut()
        ))
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        ur!(self.urQueueFinish(queue.raw()))
    }

    fn wait(&self, event: &Event) -> Result<()> {
        ur!(self.urEventWait(1, &event.raw()))
    }

    fn duration(&self, event: &Event) -> Result<Duration> {
        let times = client::queries(|name, size, to, length| {
            call!(
                self.library,
                urEventGetProfilingInfo(event.raw(), name, size, to, length)
            )
        });
        interval(
            times.info(ur_profiling_info_t::COMMAND_START)?,
            times.info(ur_profiling_info_t::COMMAND_END)?,
        )
    }

    fn is_device_memory(&self, span: Span) -> Result<bool> {
        let allocation = self.context.allocation(Address(span.address));
        Ok(allocation.info::<ur_usm_type_t>(ur_usm_alloc_info_t::TYPE)? == ur_usm_type_t::DEVICE)
    }

    fn upload(&self, queue: &Queue, to: Span, from: &[u32]) -> Result<()> {
        let bytes = to.matching(size_of_val(from));
        enqueue!(self.urEnqueueUSMMemcpy(queue, true, to.raw(), from.as_ptr().cast(), bytes))
    }

    fn download(&self, queue: &Queue, to: &mut [u32], from: Span) -> Result<()> {
        let bytes = from.matching(size_of_val(to));
        enqueue!(self.urEnqueueUSMMemcpy(queue, true, to.as_mut_ptr().cast(), from.raw(), bytes))
    }

    fn copy(&self, queue: &Queue, to: Span, from: Span) -> Result<()> {
        enqueue!(self.urEnqueueUSMMemcpy(
            queue,
            false,
            to.raw(),
            from.raw(),
            to.matching(from.bytes())
        ))
    }

    fn fill(&self, queue: &Queue, to: Span, pattern: &[u32]) -> Result<()> {
        let (width, pattern) = (size_of_val(pattern), pattern.as_ptr().cast());
        enqueue!(self.urEnqueueUSMFill(queue, to.raw(), width, pattern, to.bytes()))
    }

    fn read_buffer(&self, queue: &Queue, to: &mut [u32], from: &Buffer) -> Result<()> {
        let (bytes, to) = (from.matching(to), to.as_mut_ptr().cast());
        enqueue!(self.urEnqueueMemBufferRead(queue, from.raw(), true, 0, bytes, to))
    }

    fn read_rect(&self, queue: &Queue, to: &mut [u32], from: &Buffer, rect: Rect) -> Result<()> {
        rect.assert_reads(to, from);
        let (region, to) = (region(rect.width, rect.height), to.as_mut_ptr().cast());
        let (slice, host_slice) = (rect.pitched_bytes(), rect.packed_bytes());
        enqueue!(self.urEnqueueMemBufferReadRect(
            queue,
            from.raw(),
            true,
            ORIGIN,
            ORIGIN,
            region,
            rect.pitch,
            slice,
            rect.width,
            host_slice,
            to
        ))
    }

    fn image(&'static self, side: usize) -> Result<Image> {
        let (format, shape) = image_of(side);
        let (context, flags) = (self.context.raw(), ur_mem_flags_t::READ_WRITE);
        let image = created(|out| {
            ur!(self.urMemImageCreate(context, flags, &format, &shape, null_mut(), out))
        })?;
        Ok(Owned::new(self, image, ImageInfo { side }))
    }

    fn write_image(&self, queue: &Queue, to: &Image, from: &[u32]) -> Result<()> {
        let (side, from) = (to.matching(from), from.as_ptr().cast_mut().cast());
        enqueue!(self.urEnqueueMemImageWrite(
            queue,
            to.raw(),
            true,
            ORIGIN,
            region(side, side),
            side * 4,
            0,
            from
        ))
    }

    fn read_image(&self, queue: &Queue, to: &mut [u32], from: &Image) -> Result<()> {
        let (side, to) = (from.matching(to), to.as_mut_ptr().cast());
        enqueue!(self.urEnqueueMemImageRead(
            queue,
            from.raw(),
            true,
            ORIGIN,
            region(side, side),
            side * 4,
            0,
            to
        ))
    }

    fn fill_2d(&self, queue: &Queue, to: Span, rect: Rect, pattern: &[u32]) -> Result<()> {
        rect.assert_fits(to.bytes());
        let Rect {
            width,
            height,
            pitch,
        } = rect;
        let (size, pattern) = (size_of_val(pattern), pattern.as_ptr().cast());
        enqueue!(self.urEnqueueUSMFill2D(queue, to.raw(), pitch, size, pattern, width, height))
    }

    fn copy_2d(&self, queue: &Queue, to: Span, from: Span, rect: Rect) -> Result<()> {
        rect.assert_fits(to.matching(from.bytes()));
        let Rect {
            width,
            height,
            pitch,
        } = rect;
        enqueue!(self.urEnqueueUSMMemcpy2D(
            queue,
            false,
            to.raw(),
            pitch,
            from.raw(),
            pitch,
            width,
            height
        ))
    }

    fn map(&self, queue: &Queue, buffer: &Buffer, edit: &mut dyn FnMut(&mut [u32])) -> Result<()> {
        let (flags, bytes) = (
            ur_map_flags_t::READ | ur_map_flags_t::WRITE,
            buffer.info.bytes,
        );
        let address = created(|out| {
            ur!(self.urEnqueueMemBufferMap(
                queue.raw(),
                buffer.raw(),
                true,
                flags,
                0,
                bytes,
                0,
                null(),
                null_mut(),
                out
            ))
        })?;
        // SAFETY: the map has finished, and covers the whole buffer until the unmap.
        edit(unsafe { std::slice::from_raw_parts_mut(address as *mut u32, bytes / 4) });
        enqueue!(self.urEnqueueMemUnmap(queue, buffer.raw(), address as _))
    }

    fn host_task(&self, queue: &Queue, counter: &'static AtomicUsize) -> Result<()> {
        enqueue!(self.urEnqueueHostTaskExp(
            queue,
            Some(count_one),
            counter_as_data(counter),
            null()
        ))
    }

    fn on_completion(&self, event: &Event, counter: &'static AtomicUsize) -> Result<()> {
        unsafe extern "C" fn notify(
            _: ur_event_handle_t,
            _: ur_execution_info_t,
            counter: *mut c_void,
        ) {
            // SAFETY: this is the data that was registered below.
            unsafe { count_one(counter) }
        }
        let complete = ur_execution_info_t::COMPLETE;
        ur!(self.urEventSetCallback(
            event.raw(),
            complete,
            Some(notify),
            counter_as_data(counter)
        ))
    }

    fn with_ordered_memory(
        &self,
        queue: &Queue,
        kind: ur_usm_type_t,
        bytes: usize,
        borrower: Borrower,
    ) -> Result<()> {
        let address = created(|out| {
            macro_rules! allocate {
                ($function:ident) => {
                    ur!(self.$function(
                        queue.raw(),
                        null_mut(),
                        bytes,
                        null(),
                        0,
                        null(),
                        out,
                        null_mut()
                    ))
                };
            }
            match kind {
                ur_usm_type_t::HOST => allocate!(urEnqueueUSMHostAllocExp),
                ur_usm_type_t::SHARED => allocate!(urEnqueueUSMSharedAllocExp),
                _ => allocate!(urEnqueueUSMDeviceAllocExp),
            }
        })?;
        borrower(Span::new(address, bytes))?;
        enqueue!(self.urEnqueueUSMFreeExp(queue, null_mut(), address as _))
    }

    fn reusable_event(&'static self) -> Result<Event> {
        self.event_with(ur_exp_event_flags_t::EMPTY)
    }

    fn signal(&self, queue: &Queue, event: &Event) -> Result<()> {
        ur!(self.urEnqueueEventsWaitWithBarrierExt(
            queue.raw(),
            null(),
            0,
            null(),
            &mut event.raw()
        ))
    }

    fn with_virtual_memory(&self, bytes: usize, borrower: Borrower) -> Result<()> {
        self.with_physical(bytes, ur_physical_mem_flags_t::EMPTY, |memory, bytes| {
            self.with_mapped(memory, bytes, borrower)
        })
    }

    fn record(&'static self, launches: &[Launch], updatable: bool) -> Result<Recording> {
        if updatable {
            self.require(
                ur_device_info_t::COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP,
                "a command buffer update",
            )?;
        }
        let options = descriptor!(ur_exp_command_buffer_desc_t, EXP_COMMAND_BUFFER_DESC, isUpdatable: updatable.into(), isInOrder: 1);
        let (context, device) = (self.context.raw(), self.device.raw());
        let handle =
            created(|out| ur!(self.urCommandBufferCreateExp(context, device, &options, out)))?;
        let mut recording = Owned::new(self, handle, RecordingInfo::default());
        for launch in launches {
            let command = created(|out| {
                let (kernel, out) = (
                    launch.kernel.raw(),
                    if updatable { out } else { null_mut() },
                );
                with_arguments(launch, &launch.value.to_ne_bytes(), |count, arguments| {
                    ur!(self.urCommandBufferAppendKernelLaunchWithArgsExp(
                        recording.raw(),
                        kernel,
                        1,
                        null(),
                        &launch.items,
                        &GROUP_SIZE,
                        count,
                        arguments,
                        0,
                        null_mut(),
                        0,
                        null(),
                        0,
                        null(),
                        null_mut(),
                        null_mut(),
                        out
                    ))
                })
            })?;
            recording.info.commands.extend(updatable.then_some(command));
        }
        ur!(self.urCommandBufferFinalizeExp(recording.raw()))?;
        Ok(recording)
    }

    fn update(&self, recording: &Recording, launches: &[Launch]) -> Result<()> {
        let value = |launch: &Launch| {
            descriptor!(ur_exp_command_buffer_update_value_arg_desc_t, EXP_COMMAND_BUFFER_UPDATE_VALUE_ARG_DESC,
                argIndex: 1, argSize: size_of::<u32>(), pNewValueArg: (&raw const launch.value).cast())
        };
        let update = |(&command, value): (&usize, &_)| {
            descriptor!(ur_exp_command_buffer_update_kernel_launch_desc_t, EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC,
                hCommand: command as _, newWorkDim: 1, numNewValueArgs: 1, pNewValueArgList: value)
        };
        let values: Vec<_> = launches.iter().map(value).collect();
        let updates: Vec<_> = recording
            .info
            .commands
            .iter()
            .zip(&values)
            .map(update)
            .collect();
        ur!(self.urCommandBufferUpdateKernelLaunchExp(
            recording.raw(),
            updates.len() as u32,
            updates.as_ptr()
        ))
    }

    fn replay(&self, queue: &Queue, recording: &Recording) -> Result<()> {
        enqueue!(self.urEnqueueCommandBufferExp(queue, recording.raw()))
    }
}
