//! The CUDA driver API, used as a careful program would: one call per command, events reused.

use std::{
    collections::HashMap,
    ffi::{CStr, c_void},
    ptr::{null, null_mut},
    sync::{Mutex, atomic::AtomicUsize},
    time::Duration,
};

use anyhow::Result;
use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY2D, CUmemorytype};

use super::{cuda_calls::Calls, *};
use crate::script::GROUP_SIZE;

/// Calls the driver.
macro_rules! cu {
    ($api:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: handles come from `Owned` objects that are alive, spans are checked against
        // their allocations, and host memory that is lent outlives the wait that follows.
        unsafe { $api.calls.$function($($argument),*) }
    };
}

pub struct Listed {
    calls: Calls,
    device: i32,
}

impl Listed {
    pub fn find() -> Result<Self> {
        let lookup = open_driver("libcuda.so.1")?;
        let mut listed = Self {
            calls: Calls::resolve(lookup),
            device: 0,
        };
        cu!(listed.cuInit(0))?;
        cu!(listed.cuDeviceGet(&mut listed.device, 0))?;
        Ok(listed)
    }
}

impl Device for Listed {
    fn identity(&self) -> Result<Identity> {
        let mut version = 0;
        cu!(self.cuDriverGetVersion(&mut version))?;
        let platform = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
        let driver = match std::fs::read_to_string("/sys/module/nvidia/version") {
            Ok(release) => format!("{} ({platform})", release.trim()),
            Err(_) => platform.clone(),
        };
        let device =
            text(|size, name| cu!(self.cuDeviceGetName(name.cast(), size as i32, self.device)))?;
        Ok(Identity {
            platform,
            device,
            driver,
        })
    }

    fn open(self: Box<Self>, image: &'static [u8]) -> Result<&'static dyn Api> {
        let (mut context, mut module, mut upload_stream) = (0, 0, 0);
        cu!(self.cuDevicePrimaryCtxRetain(&mut context, self.device))?;
        cu!(self.cuCtxSetCurrent(context))?;
        cu!(self.cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
        cu!(self.cuStreamCreate(&mut upload_stream, NON_BLOCKING))?;
        let Self { calls, device } = *self;
        let (idle_marks, graphs) = Default::default();
        Ok(Box::leak(Box::new(Cuda {
            calls,
            device,
            context,
            module,
            upload_stream,
            idle_marks,
            graphs,
        })))
    }
}

const NON_BLOCKING: u32 = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;

struct Cuda {
    calls: Calls,
    device: i32,
    context: usize,
    module: usize,
    /// Carries the first contents of buffers, which belong to no queue.
    upload_stream: usize,
    /// Indexed by whether they are timed.
    idle_marks: [Mutex<Vec<&'static Marks>>; 2],
    /// The graph behind each executable graph, whose nodes name what an update changes.
    graphs: Mutex<HashMap<usize, usize>>,
}

/// The CUDA events around a command. An `Event`'s handle is the address of one of these.
struct Marks {
    start: Option<usize>,
    end: usize,
}

impl Marks {
    fn at(handle: usize) -> &'static Self {
        // SAFETY: event handles are made from leaked `Marks`.
        unsafe { &*(handle as *const Self) }
    }
}

/// One end of a 2D copy.
enum Side {
    Host(*const u32),
    Device(usize),
    Array(usize),
}

impl Side {
    fn fields(self) -> (CUmemorytype, *mut c_void, u64, sys::CUarray) {
        match self {
            Self::Host(at) => (CUmemorytype::CU_MEMORYTYPE_HOST, at as _, 0, null_mut()),
            Self::Device(at) => (
                CUmemorytype::CU_MEMORYTYPE_DEVICE,
                null_mut(),
                at as u64,
                null_mut(),
            ),
            Self::Array(array) => (CUmemorytype::CU_MEMORYTYPE_ARRAY, null_mut(), 0, array as _),
        }
    }
}

fn with_parameters<T>(launch: &Launch, call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
    let mut address = match launch.data {
        Data::Usm(span) => span.address,
        Data::Buffer(buffer) => buffer.handle,
    };
    let mut value = launch.value;
    let mut arguments: [*mut c_void; 2] = [(&raw mut address).cast(), (&raw mut value).cast()];
    call(&CUDA_KERNEL_NODE_PARAMS {
        func: launch.kernel.handle as _,
        gridDimX: (launch.items / GROUP_SIZE) as u32,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: GROUP_SIZE as u32,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        kernelParams: arguments.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    })
}

impl Cuda {
    fn marks(&self, timed: bool) -> Result<&'static Marks> {
        if let Some(marks) = self.idle_marks[usize::from(timed)].lock().unwrap().pop() {
            return Ok(marks);
        }
        let flags = if timed {
            0
        } else {
            sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
        };
        let create = || {
            let mut event = 0;
            cu!(self.cuEventCreate(&mut event, flags)).map(|()| event)
        };
        Ok(Box::leak(Box::new(Marks {
            start: timed.then(create).transpose()?,
            end: create()?,
        })))
    }

    /// `rect.pitch` is the source's.
    fn copy_rows(
        &self,
        queue: &Queue,
        to: Side,
        to_pitch: usize,
        from: Side,
        rect: Rect,
    ) -> Result<()> {
        let (to, from) = (to.fields(), from.fields());
        let copy = CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from.0,
            srcHost: from.1,
            srcDevice: from.2,
            srcArray: from.3,
            srcPitch: rect.pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to.0,
            dstHost: to.1,
            dstDevice: to.2,
            dstArray: to.3,
            dstPitch: to_pitch,
            WidthInBytes: rect.width,
            Height: rect.height,
        };
        cu!(self.cuMemcpy2DAsync_v2(&copy, queue.handle))
    }

    fn copy_image(&self, queue: &Queue, to: Side, from: Side, side: usize) -> Result<()> {
        let rect = Rect {
            width: side * 4,
            height: side,
            pitch: side * 4,
        };
        self.copy_rows(queue, to, rect.pitch, from, rect)?;
        self.finish(queue)
    }
}

impl Api for Cuda {
    fn queue(&'static self, kind: QueueKind) -> Result<Queue> {
        if kind == QueueKind::OutOfOrder {
            return unsupported("an out-of-order stream");
        }
        let mut stream = 0;
        cu!(self.cuCtxSetCurrent(self.context))?;
        cu!(self.cuStreamCreate(&mut stream, NON_BLOCKING))?;
        Ok(Owned::new(self, stream, kind))
    }

    fn kernel(&'static self, name: &CStr) -> Result<Kernel> {
        let mut function = 0;
        cu!(self.cuModuleGetFunction(&mut function, self.module, name.as_ptr()))?;
        Ok(Owned::new(self, function, KernelInfo))
    }

    fn allocate(&'static self, place: Place, bytes: usize) -> Result<Memory> {
        let mut address = 0;
        match place {
            Place::Device => cu!(self.cuMemAlloc_v2(&mut address, bytes))?,
            Place::Host => cu!(self.cuMemAllocHost_v2(&mut address, bytes))?,
        }
        Ok(Owned::new(self, address, MemoryInfo { place, bytes }))
    }

    fn buffer(&'static self, contents: &[u32]) -> Result<Buffer> {
        let (mut address, bytes) = (0, size_of_val(contents));
        cu!(self.cuMemAlloc_v2(&mut address, bytes))?;
        let buffer = Owned::new(self, address, BufferInfo { bytes });
        cu!(self.cuMemcpyHtoDAsync_v2(
            address,
            contents.as_ptr().cast(),
            bytes,
            self.upload_stream
        ))?;
        cu!(self.cuStreamSynchronize(self.upload_stream))?;
        Ok(buffer)
    }

    fn release(&self, class: Class, handle: usize) -> Result<()> {
        match class {
            Class::Queue => cu!(self.cuStreamDestroy_v2(handle)),
            Class::Kernel => Ok(()),
            Class::Event => {
                let marks = Marks::at(handle);
                self.idle_marks[usize::from(marks.start.is_some())]
                    .lock()
                    .unwrap()
                    .push(marks);
                Ok(())
            }
            Class::Memory(Place::Device) | Class::Buffer => cu!(self.cuMemFree_v2(handle)),
            Class::Memory(Place::Host) => cu!(self.cuMemFreeHost(handle)),
            Class::Image => cu!(self.cuArrayDestroy(handle)),
            Class::Recording => {
                cu!(self.cuGraphExecDestroy(handle))?;
                let graph = self.graphs.lock().unwrap().remove(&handle);
                graph.map_or(Ok(()), |graph| cu!(self.cuGraphDestroy(graph)))
            }
        }
    }

    fn launch(&self, queue: &Queue, launch: &Launch) -> Result<()> {
        with_parameters(launch, |node| {
            let (kernel, arguments) = (launch.kernel.handle, node.kernelParams);
            let (grid, block) = (node.gridDimX, node.blockDimX);
            cu!(self.cuLaunchKernel(
                kernel,
                grid,
                1,
                1,
                block,
                1,
                1,
                0,
                queue.handle,
                arguments,
                null_mut()
            ))
        })
    }

    fn launch_with_event(
        &'static self,
        queue: &Queue,
        launch: &Launch,
        after: Option<&Event>,
    ) -> Result<Event> {
        if let Some(event) = after {
            cu!(self.cuStreamWaitEvent(queue.handle, Marks::at(event.handle).end, 0))?;
        }
        let marks = self.marks(queue.info == QueueKind::Profiled)?;
        if let Some(start) = marks.start {
            cu!(self.cuEventRecord(start, queue.handle))?;
        }
        self.launch(queue, launch)?;
        cu!(self.cuEventRecord(marks.end, queue.handle))?;
        Ok(Owned::new(
            self,
            std::ptr::from_ref(marks) as usize,
            EventInfo,
        ))
    }

    fn barrier(&self, _: &Queue) -> Result<()> {
        unsupported("a barrier")
    }

    fn enqueue_wait(&self, queue: &Queue, events: &WaitList) -> Result<()> {
        events.handles.iter().try_for_each(|&event| {
            cu!(self.cuStreamWaitEvent(queue.handle, Marks::at(event).end, 0))
        })
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        cu!(self.cuStreamSynchronize(queue.handle))
    }

    fn wait(&self, event: &Event) -> Result<()> {
        cu!(self.cuEventSynchronize(Marks::at(event.handle).end))
    }

    fn duration(&self, event: &Event) -> Result<Duration> {
        let Marks {
            start: Some(start),
            end,
        } = *Marks::at(event.handle)
        else {
            return unsupported("timing without profiling");
        };
        let mut milliseconds = 0.0;
        cu!(self.cuEventElapsedTime(&mut milliseconds, start, end))?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3)?)
    }

    fn is_device_memory(&self, span: Span) -> Result<bool> {
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE as u32;
        let mut kind = 0u32;
        cu!(self.cuPointerGetAttribute((&raw mut kind).cast(), attribute, span.address))?;
        Ok(kind == CUmemorytype::CU_MEMORYTYPE_DEVICE as u32)
    }

    fn upload(&self, queue: &Queue, to: Span, from: &[u32]) -> Result<()> {
        let bytes = to.matching(size_of_val(from));
        cu!(self.cuMemcpyHtoDAsync_v2(to.address, from.as_ptr().cast(), bytes, queue.handle))?;
        self.finish(queue)
    }

    fn download(&self, queue: &Queue, to: &mut [u32], from: Span) -> Result<()> {
        let bytes = from.matching(size_of_val(to));
        cu!(self.cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from.address, bytes, queue.handle))?;
        self.finish(queue)
    }

    fn copy(&self, queue: &Queue, to: Span, from: Span) -> Result<()> {
        cu!(self.cuMemcpyAsync(
            to.address,
            from.address,
            to.matching(from.bytes()),
            queue.handle
        ))
    }

    fn fill(&self, queue: &Queue, to: Span, pattern: &[u32]) -> Result<()> {
        let &[word] = pattern else {
            return unsupported("a pattern wider than four bytes");
        };
        cu!(self.cuMemsetD32Async(to.address, word, to.bytes() / 4, queue.handle))
    }

    fn read_buffer(&self, queue: &Queue, to: &mut [u32], from: &Buffer) -> Result<()> {
        self.download(queue, to, Span::new(from.handle, from.info.bytes))
    }

    fn read_rect(&self, queue: &Queue, to: &mut [u32], from: &Buffer, rect: Rect) -> Result<()> {
        rect.assert_reads(to, from);
        self.copy_rows(
            queue,
            Side::Host(to.as_mut_ptr()),
            rect.width,
            Side::Device(from.handle),
            rect,
        )?;
        self.finish(queue)
    }

    fn image(&'static self, side: usize) -> Result<Image> {
        let description = sys::CUDA_ARRAY_DESCRIPTOR {
            Width: side,
            Height: side,
            Format: sys::CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
            NumChannels: 4,
        };
        let mut array = 0;
        cu!(self.cuArrayCreate_v2(&mut array, &description))?;
        Ok(Owned::new(self, array, ImageInfo { side }))
    }

    fn write_image(&self, queue: &Queue, to: &Image, from: &[u32]) -> Result<()> {
        self.copy_image(
            queue,
            Side::Array(to.handle),
            Side::Host(from.as_ptr()),
            to.matching(from),
        )
    }

    fn read_image(&self, queue: &Queue, to: &mut [u32], from: &Image) -> Result<()> {
        let side = from.matching(to);
        self.copy_image(
            queue,
            Side::Host(to.as_mut_ptr()),
            Side::Array(from.handle),
            side,
        )
    }

    fn copy_2d(&self, queue: &Queue, to: Span, from: Span, rect: Rect) -> Result<()> {
        rect.assert_fits(to.matching(from.bytes()));
        self.copy_rows(
            queue,
            Side::Device(to.address),
            rect.pitch,
            Side::Device(from.address),
            rect,
        )
    }

    fn host_task(&self, queue: &Queue, counter: &'static AtomicUsize) -> Result<()> {
        cu!(self.cuLaunchHostFunc(queue.handle, count_one, counter_as_data(counter)))
    }

    fn with_ordered_memory(
        &self,
        queue: &Queue,
        kind: ur_usm_type_t,
        bytes: usize,
        borrower: Borrower,
    ) -> Result<()> {
        if kind != ur_usm_type_t::DEVICE {
            return unsupported("stream-ordered host or shared memory");
        }
        let mut address = 0;
        cu!(self.cuMemAllocAsync(&mut address, bytes, queue.handle))?;
        borrower(Span::new(address, bytes))?;
        cu!(self.cuMemFreeAsync(address, queue.handle))
    }

    fn with_virtual_memory(&self, bytes: usize, borrower: Borrower) -> Result<()> {
        let location = sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: self.device,
        };
        let properties = sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location,
            win32HandleMetaData: null_mut(),
            // SAFETY: the flags are plain integers.
            allocFlags: unsafe { std::mem::zeroed() },
        };
        let access = sys::CUmemAccessDesc {
            location,
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let minimum =
            sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM as u32;
        let (mut granule, mut address, mut physical) = (0, 0, 0);
        cu!(self.cuMemGetAllocationGranularity(&mut granule, &properties, minimum))?;
        let bytes = bytes.next_multiple_of(granule);
        cu!(self.cuMemAddressReserve(&mut address, bytes, 0, 0, 0))?;
        cu!(self.cuMemCreate(&mut physical, bytes, &properties, 0))?;
        cu!(self.cuMemMap(address, bytes, 0, physical, 0))?;
        cu!(self.cuMemSetAccess(address, bytes, &access, 1))?;
        borrower(Span::new(address, bytes))?;
        cu!(self.cuMemUnmap(address, bytes))?;
        cu!(self.cuMemRelease(physical))?;
        cu!(self.cuMemAddressFree(address, bytes))
    }

    fn record(&'static self, launches: &[Launch], _updatable: bool) -> Result<Recording> {
        let (mut graph, mut executable) = (0, 0);
        let mut commands: Vec<usize> = Vec::with_capacity(launches.len());
        cu!(self.cuGraphCreate(&mut graph, 0))?;
        for launch in launches {
            let (after, count) = commands
                .last()
                .map_or((null(), 0), |last| (&raw const *last, 1));
            let mut node = 0;
            with_parameters(launch, |parameters| {
                cu!(self.cuGraphAddKernelNode_v2(&mut node, graph, after, count, parameters))
            })?;
            commands.push(node);
        }
        cu!(self.cuGraphInstantiateWithFlags(&mut executable, graph, 0))?;
        self.graphs.lock().unwrap().insert(executable, graph);
        Ok(Owned::new(self, executable, RecordingInfo { commands }))
    }

    fn update(&self, recording: &Recording, launches: &[Launch]) -> Result<()> {
        recording
            .info
            .commands
            .iter()
            .zip(launches)
            .try_for_each(|(&node, launch)| {
                with_parameters(launch, |parameters| {
                    cu!(self.cuGraphExecKernelNodeSetParams_v2(recording.handle, node, parameters))
                })
            })
    }

    fn replay(&self, queue: &Queue, recording: &Recording) -> Result<()> {
        cu!(self.cuGraphLaunch(recording.handle, queue.handle))
    }
}
