//! CUDA's functions in terms of HIP's, where the two differ. Each serves only the ways in which
//! shared code calls it, and has the safety conditions of the function that it stands for.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut, without_provenance_mut};

use cudarc::driver::sys::*;

use super::images::with_arrays;
use super::sys::*;
use super::{RUNTIME, exit, hip};

pub fn pointer(address: CUdeviceptr) -> *mut c_void {
    with_exposed_provenance_mut(address as usize)
}

/// A thread has a current device, not a context. A "context" is one more than a device's ordinal.
fn context_of(device: c_int) -> CUcontext {
    without_provenance_mut(device as usize + 1)
}

fn device_of(context: CUcontext) -> c_int {
    context.addr() as c_int - 1
}

pub unsafe extern "C" fn retain_context(context: *mut CUcontext, device: CUdevice) -> c_int {
    // SAFETY: the caller gives room for one handle.
    unsafe { *context = context_of(device) };
    hipSuccess
}

pub unsafe extern "C" fn release_context(_: CUdevice) -> c_int {
    hipSuccess
}

pub unsafe extern "C" fn current_context(context: *mut CUcontext) -> c_int {
    let mut device = 0;
    // SAFETY: the call writes one integer, and the caller gives room for one handle.
    unsafe {
        let code = hip!(hipGetDevice(&mut device));
        *context = context_of(device);
        code
    }
}

pub unsafe extern "C" fn set_context(context: CUcontext) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { hip!(hipSetDevice(device_of(context))) }
}

pub unsafe extern "C" fn enable_peer(peer: CUcontext, flags: c_uint) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { hip!(hipDeviceEnablePeerAccess(device_of(peer), flags)) }
}

pub unsafe extern "C" fn disable_peer(peer: CUcontext) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { hip!(hipDeviceDisablePeerAccess(device_of(peer))) }
}

pub unsafe extern "C" fn function_name(name: *mut *const c_char, function: CUfunction) -> c_int {
    let name_of = RUNTIME.get().and_then(|runtime| runtime.hipKernelNameRef);
    // SAFETY: the function is alive, and the caller gives room for one pointer.
    exit::admit(|| unsafe {
        *name = name_of.map_or(std::ptr::null(), |name_of| name_of(function.cast()));
        if (*name).is_null() {
            hipErrorInvalidValue
        } else {
            hipSuccess
        }
    })
}

/// HIP's own function of this shape cuts an allocation's size to 32 bits.
pub unsafe extern "C" fn pointer_attributes(
    count: c_uint,
    attributes: *mut CUpointer_attribute,
    answers: *mut *mut c_void,
    address: CUdeviceptr,
) -> c_int {
    use CUpointer_attribute::*;
    let address = pointer(address);
    // SAFETY: zero is a valid value of every field. The caller gives `count` attributes and room
    // for the answer to each.
    unsafe {
        let mut facts: hipPointerAttribute_t = std::mem::zeroed();
        if !address.is_null() {
            let code = hip!(hipPointerGetAttributes(&mut facts, address));
            if code != hipSuccess {
                return code;
            }
        }
        let kind = match facts.type_ {
            // As with CUDA, plain memory is no error and has no attributes.
            kind if kind == hipMemoryTypeUnregistered => return hipSuccess,
            kind if kind == hipMemoryTypeHost => CUmemorytype::CU_MEMORYTYPE_HOST,
            _ => CUmemorytype::CU_MEMORYTYPE_DEVICE,
        };
        for index in 0..count as usize {
            let answer = *answers.add(index);
            let number = |value| {
                answer.cast::<c_int>().write(value);
                hipSuccess
            };
            let code = match *attributes.add(index) {
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE => number(kind as c_int),
                CU_POINTER_ATTRIBUTE_IS_MANAGED => number(facts.isManaged),
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => number(facts.device),
                CU_POINTER_ATTRIBUTE_RANGE_SIZE => hip!(hipMemPtrGetInfo(address, answer.cast())),
                CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => {
                    let start = HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR;
                    hip!(hipPointerGetAttribute(answer, start, address))
                }
                _ => hipErrorNotSupported,
            };
            if code != hipSuccess {
                return code;
            }
        }
    }
    hipSuccess
}

pub unsafe extern "C" fn copy(
    target: CUdeviceptr,
    source: CUdeviceptr,
    size: usize,
    stream: CUstream,
) -> c_int {
    let (to, from, stream) = (pointer(target), pointer(source), stream.cast());
    // SAFETY: the caller vouches for the memory.
    unsafe { hip!(hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream)) }
}

/// A box, in the form that finds its direction from the addresses. The form that mirrors CUDA's is
/// missed by a stream capture.
unsafe fn copy_as(copy: &CUDA_MEMCPY3D, send: impl FnOnce(&hipMemcpy3DParms) -> c_int) -> c_int {
    // With a width here, HIP would refuse a box whose allocation ends short of a whole slice.
    let rows = |start, pitch, ysize| hipPitchedPtr {
        ptr: pointer(start),
        pitch,
        xsize: 0,
        ysize,
    };
    let origin = hipPos { x: 0, y: 0, z: 0 };
    let linear = hipMemcpy3DParms {
        srcArray: null_mut(),
        srcPos: origin,
        srcPtr: rows(copy.srcDevice, copy.srcPitch, copy.srcHeight),
        dstArray: null_mut(),
        dstPos: origin,
        dstPtr: rows(copy.dstDevice, copy.dstPitch, copy.dstHeight),
        extent: hipExtent {
            width: copy.WidthInBytes,
            height: copy.Height,
            depth: copy.Depth,
        },
        kind: hipMemcpyDefault,
    };
    // SAFETY: the caller vouches for any arrays.
    unsafe { with_arrays(copy, linear) }.map_or_else(|code| code, |copy| send(&copy))
}

pub unsafe extern "C" fn copy_box(copy: *const CUDA_MEMCPY3D, stream: CUstream) -> c_int {
    // SAFETY: the caller gives one description, and vouches for the memory.
    unsafe { copy_as(&*copy, |copy| hip!(hipMemcpy3DAsync(copy, stream.cast()))) }
}

/// Local memory and the cache are separate on these devices, so there is nothing to trade.
pub unsafe extern "C" fn prefer_cache(_: CUfunction, _: CUfunc_cache) -> c_int {
    hipSuccess
}

/// Of the attributes, there are no clusters, and an early start is only a permission.
pub unsafe extern "C" fn launch_with_attributes(
    config: *const CUlaunchConfig,
    function: CUfunction,
    arguments: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> c_int {
    // SAFETY: the caller gives one configuration with its attributes, and every argument.
    unsafe {
        let config = &*config;
        let cooperative = std::slice::from_raw_parts(config.attrs, config.numAttrs as usize)
            .iter()
            .any(|it| it.id == CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
        let (x, y, z) = (config.gridDimX, config.gridDimY, config.gridDimZ);
        let (i, j, k) = (config.blockDimX, config.blockDimY, config.blockDimZ);
        let (kernel, shared) = (function.cast(), config.sharedMemBytes);
        let stream = config.hStream.cast();
        macro_rules! launch {
            ($function:ident($($last:expr),*)) => {
                hip!($function(kernel, x, y, z, i, j, k, shared, stream, $($last),*))
            };
        }
        if cooperative {
            launch!(hipModuleLaunchCooperativeKernel(arguments))
        } else {
            launch!(hipModuleLaunchKernel(arguments, extra))
        }
    }
}

fn kernel_of(launch: &CUDA_KERNEL_NODE_PARAMS) -> hipKernelNodeParams {
    let size = |x, y, z| dim3 { x, y, z };
    hipKernelNodeParams {
        func: launch.func.cast(),
        gridDim: size(launch.gridDimX, launch.gridDimY, launch.gridDimZ),
        blockDim: size(launch.blockDimX, launch.blockDimY, launch.blockDimZ),
        sharedMemBytes: launch.sharedMemBytes,
        kernelParams: launch.kernelParams,
        extra: launch.extra,
    }
}

/// Defines a shim that adds a node. Its body ends by choosing `add!(function(arguments))`.
macro_rules! node_shim {
    ($name:ident($what:ident: $type:ty $(, $context:ty)?) $add:ident => $body:expr) => {
        pub unsafe extern "C" fn $name(
            node: *mut CUgraphNode,
            graph: CUgraph,
            after: *const CUgraphNode,
            count: usize,
            $what: *const $type,
            $(_: $context,)?
        ) -> c_int {
            macro_rules! $add {
                ($function:ident $arguments:tt) => {
                    add_node!($function(node.cast(), graph.cast(), after.cast(), count) $arguments)
                };
            }
            // SAFETY: the caller gives one description, `count` nodes and room for another.
            unsafe {
                let $what = &*$what;
                $body
            }
        }
    };
}

macro_rules! add_node {
    ($function:ident($($place:expr),*) ($($what:expr),*)) => {
        hip!($function($($place,)* $($what),*))
    };
}

node_shim!(add_kernel(launch: CUDA_KERNEL_NODE_PARAMS) add => {
    add!(hipGraphAddKernelNode(&kernel_of(launch)))
});

node_shim!(add_copy(copy: CUDA_MEMCPY3D, CUcontext) add => {
    let plain = CUmemorytype::CU_MEMORYTYPE_HOST;
    let sides = [copy.srcMemoryType, copy.dstMemoryType];
    if copy.Height == 1 && copy.Depth == 1 && !sides.contains(&CUmemorytype::CU_MEMORYTYPE_ARRAY) {
        let (to, from) = (pointer(copy.dstDevice), pointer(copy.srcDevice));
        add!(hipGraphAddMemcpyNode1D(to, from, copy.WidthInBytes, hipMemcpyDefault))
    } else if sides == [plain; 2] {
        // HIP would copy this box as one run of bytes, whatever its pitches.
        hipErrorNotSupported
    } else {
        copy_as(copy, |copy| add!(hipGraphAddMemcpyNode(copy)))
    }
});

node_shim!(add_fill(fill: CUDA_MEMSET_NODE_PARAMS, CUcontext) add => {
    add!(hipGraphAddMemsetNode(&hipMemsetParams {
        dst: pointer(fill.dst),
        elementSize: fill.elementSize,
        height: fill.height,
        pitch: fill.pitch,
        value: fill.value,
        width: fill.width,
    }))
});

pub unsafe extern "C" fn set_kernel(
    executable: CUgraphExec,
    node: CUgraphNode,
    launch: *const CUDA_KERNEL_NODE_PARAMS,
) -> c_int {
    let (executable, node) = (executable.cast(), node.cast());
    // SAFETY: the caller gives one description.
    unsafe {
        let launch = kernel_of(&*launch);
        hip!(hipGraphExecKernelNodeSetParams(executable, node, &launch))
    }
}
