//! HIP's C ABI, over the CUDA functions. Calls are counted, failed and traced under those names.
//!
//! It differs as ROCm's source does: a thread has a current device, whose context is implicit and
//! lasts; enums and structures are HIP's; and a module is an AMD code object.

mod device;
mod images;
mod mapping;
mod module;
mod work;

#[allow(unused, nonstandard_style, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
#[path = "../../../../ur-driver/src/gpu/hip/generated/types.rs"]
mod sys;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::abi::IpcHandle;
use crate::machine::Handle;
use crate::machine::context::bound_context;
use crate::{control, error};

thread_local! {
    static DEVICE: Cell<usize> = const { Cell::new(0) };
}

static DESTROYED: AtomicBool = AtomicBool::new(false);

extern "C" fn destroy() {
    DESTROYED.store(true, Relaxed);
    // Destructors take time, in which a call that is under way gets to notice.
    std::thread::sleep(std::time::Duration::from_millis(5));
}

/// Ends the process once exit has run what stands for ROCm's destructors.
fn check_alive() {
    assert!(!DESTROYED.load(Relaxed), "a call this late crashes ROCm");
}

/// The context of a device, which starts when it is first needed.
fn context_of(device: usize) -> Handle {
    control::inspect(|sim| {
        sim.implicit_contexts = true;
        (device < sim.devices.len()).then(|| sim.retain_primary(device))
    })
    .flatten()
    .unwrap_or(0)
}

fn bind(device: usize) {
    let context = context_of(device);
    DEVICE.set(device);
    control::inspect(|sim| sim.set_current(context));
}

fn version() -> i32 {
    control::inspect(|sim| sim.settings.hip_version).unwrap_or(0)
}

/// Refuses, and counts as a misuse, a call that ROCm would accept and get wrong.
fn misuse(reason: &'static str) -> i32 {
    control::call("hip", &mut |_| Err(error::INVALID_VALUE.misuse(reason)))
}

/// Calls a CUDA function, with arguments that have the ABI of its parameters.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(|| $crate::cuda::address(stringify!($function)));
        if $crate::hip::bound_context() == 0 {
            $crate::hip::bind(0);
        }
        // SAFETY: as above; pointers are the C caller's promise, or point at locals.
        unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn($($crate::hip::cu!(@type $argument)),*) -> i32>(*ADDRESS)($($argument),*)
        }
    }};
    (@type $argument:expr) => { _ };
}
use cu;

/// Exports functions that return a code.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> i32 {
            $crate::hip::check_alive();
            let _on_return = std::mem::DropGuard::new((), |()| $crate::hip::check_alive());
            $body
        }
    )*};
}
use exports;

/// Exports functions that are CUDA's under another name. Each parameter travels in one word.
macro_rules! renamed {
    ($($name:ident($($argument:ident),*) = $function:ident;)*) => {
        exports! { $(fn $name($($argument: usize),*) { cu!($function($($argument),*)) })* }
    };
}

renamed! {
    hipGetDeviceCount(count) = cuDeviceGetCount;
    hipDeviceGet(device, ordinal) = cuDeviceGet;
    hipDeviceGetName(name, length, device) = cuDeviceGetName;
    hipDeviceGetUuid(uuid, device) = cuDeviceGetUuid_v2;
    hipDeviceGetPCIBusId(text, length, device) = cuDeviceGetPCIBusId;
    hipDeviceTotalMem(bytes, device) = cuDeviceTotalMem_v2;
    hipDeviceCanAccessPeer(can, device, peer) = cuDeviceCanAccessPeer;
    hipDeviceSynchronize() = cuCtxSynchronize;
    hipStreamCreateWithPriority(stream, flags, priority) = cuStreamCreateWithPriority;
    hipStreamDestroy(stream) = cuStreamDestroy_v2;
    hipStreamSynchronize(stream) = cuStreamSynchronize;
    hipStreamQuery(stream) = cuStreamQuery;
    hipStreamWaitEvent(stream, event, flags) = cuStreamWaitEvent;
    hipEventCreateWithFlags(event, flags) = cuEventCreate;
    hipEventDestroy(event) = cuEventDestroy_v2;
    hipEventRecord(event, stream) = cuEventRecord;
    hipEventSynchronize(event) = cuEventSynchronize;
    hipEventQuery(event) = cuEventQuery;
    hipEventElapsedTime(time, start, end) = cuEventElapsedTime;
    hipMemGetInfo(free, total) = cuMemGetInfo_v2;
    hipMalloc(address, size) = cuMemAlloc_v2;
    hipMallocManaged(address, size, flags) = cuMemAllocManaged;
    hipFree(address) = cuMemFree_v2;
    hipHostMalloc(address, size, flags) = cuMemHostAlloc;
    hipHostFree(address) = cuMemFreeHost;
    hipHostRegister(address, size, flags) = cuMemHostRegister_v2;
    hipHostUnregister(address) = cuMemHostUnregister;
    hipMemPrefetchAsync(address, size, device, stream) = cuMemPrefetchAsync;
    hipMemAdvise(address, size, advice, device) = cuMemAdvise;
    hipIpcGetMemHandle(handle, address) = cuIpcGetMemHandle;
    hipIpcCloseMemHandle(address) = cuIpcCloseMemHandle;
    hipMemGetAllocationGranularity(size, properties, which) = cuMemGetAllocationGranularity;
    hipMemAddressFree(address, size) = cuMemAddressFree;
    hipMemCreate(memory, size, properties, flags) = cuMemCreate;
    hipMemRelease(memory) = cuMemRelease;
    hipMemSetAccess(address, size, list, count) = cuMemSetAccess;
    hipMemGetAccess(flags, location, address) = cuMemGetAccess;
    hipMemExportToShareableHandle(descriptor, memory, kind, flags) = cuMemExportToShareableHandle;
    hipDestroyExternalMemory(memory) = cuDestroyExternalMemory;
    hipArray3DGetDescriptor(shape, array) = cuArray3DGetDescriptor_v2;
    hipArrayDestroy(array) = cuArrayDestroy;
    hipDestroySurfaceObject(surface) = cuSurfObjectDestroy;
    hipTexObjectDestroy(texture) = cuTexObjectDestroy;
    hipModuleUnload(module) = cuModuleUnload;
    hipModuleGetFunction(function, module, name) = cuModuleGetFunction;
    hipModuleGetGlobal(address, size, module, name) = cuModuleGetGlobal_v2;
    hipFuncGetAttribute(value, attribute, function) = cuFuncGetAttribute;
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared) = cuOccupancyMaxActiveBlocksPerMultiprocessor;
    hipGraphCreate(graph, flags) = cuGraphCreate;
    hipGraphDestroy(graph) = cuGraphDestroy;
    hipGraphAddChildGraphNode(node, graph, after, count, child) = cuGraphAddChildGraphNode;
    hipGraphAddEmptyNode(node, graph, after, count) = cuGraphAddEmptyNode;
    hipGraphDestroyNode(node) = cuGraphDestroyNode;
    hipGraphNodeSetEnabled(executable, node, enabled) = cuGraphNodeSetEnabled;
    hipGraphInstantiateWithFlags(executable, graph, flags) = cuGraphInstantiateWithFlags;
    hipGraphLaunch(executable, stream) = cuGraphLaunch;
}

exports! {
    fn hipInit(flags: u32) {
        static STARTED: std::sync::Once = std::sync::Once::new();
        // SAFETY: the library is never unloaded.
        STARTED.call_once(|| _ = unsafe { libc::atexit(destroy) });
        cu!(cuInit(flags))
    }
    fn hipIpcOpenMemHandle(address: usize, handle: IpcHandle, flags: u32) { cu!(cuIpcOpenMemHandle_v2(address, handle, flags)) }
}
