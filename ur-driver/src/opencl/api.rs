//! The tables of OpenCL functions, and how calls to them are made.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;
use opencl_sys::cl_function_types::*;
use opencl_sys::*;
use ur_core::{Result, error};

const LIBRARY: &str = "libOpenCL.so.1";

static API: OnceLock<Api> = OnceLock::new();

/// The loader's functions. Only to be used once a platform has been listed.
#[inline]
pub fn api() -> &'static Api {
    API.get().expect("every handle comes from a platform")
}

pub(super) fn load() -> Result<()> {
    // SAFETY: the loader may be opened at any time.
    let library = unsafe { crate::library::open(LIBRARY) }
        .map_err(|cause| error!(ERROR_UNINITIALIZED, "{cause}"))?;
    // SAFETY: the library is the loader.
    API.get_or_init(|| unsafe { Api::resolve(library) });
    Ok(())
}

macro_rules! api {
    ($($name:ident: $type:ty,)*) => {
        /// A function is `None` where the loader lacks it. One from after OpenCL 1.2 may be called
        /// only on a platform of its version, since the loader does not check.
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: $type,)*
        }

        impl Api {
            /// # Safety
            /// `library` is an OpenCL loader, and is never unloaded.
            unsafe fn resolve(library: &Library) -> Self {
                Self {$(
                    // SAFETY: the symbol has this type.
                    $name: unsafe { library.get::<$type>(concat!(stringify!($name), "\0").as_bytes()) }
                        .ok()
                        .and_then(|symbol| *symbol),
                )*}
            }
        }
    };
}

/// Each group names the extension that the platform must have, and its least version.
macro_rules! extensions {
    ($($extension:literal $version:tt { $($name:ident: $type:ty,)* })*) => {
        /// A platform's extension functions. Each is `None` where it is missing or too old.
        #[allow(non_snake_case)]
        #[derive(Default)]
        pub struct Extensions {
            $($(pub $name: $type,)*)*
        }

        impl Extensions {
            pub(super) fn resolve(platform: cl_platform_id, has: impl Fn(&str, (u32, u32, u32)) -> bool) -> Self {
                let mut table = Self::default();
                let Some(find) = api().clGetExtensionFunctionAddressForPlatform else { return table };
                $(if $extension.is_empty() || has($extension, $version) {$(
                    // SAFETY: the name ends in a NUL, and the address is null or a function of this type.
                    table.$name = unsafe {
                        let address = find(platform, concat!(stringify!($name), "\0").as_ptr().cast());
                        std::mem::transmute::<*mut c_void, $type>(address)
                    };
                )*})*
                table
            }
        }
    };
}

api! {
    clGetPlatformIDs: clGetPlatformIDs_t,
    clGetPlatformInfo: clGetPlatformInfo_t,
    clGetExtensionFunctionAddressForPlatform: clGetExtensionFunctionAddressForPlatform_t,
    clGetDeviceIDs: clGetDeviceIDs_t,
    clGetDeviceInfo: clGetDeviceInfo_t,
    clCreateSubDevices: clCreateSubDevices_t,
    clRetainDevice: clRetainDevice_t,
    clReleaseDevice: clReleaseDevice_t,
    clGetDeviceAndHostTimer: clGetDeviceAndHostTimer_t,
    clCreateContext: clCreateContext_t,
    clRetainContext: clRetainContext_t,
    clReleaseContext: clReleaseContext_t,
    clGetContextInfo: clGetContextInfo_t,
    clCreateCommandQueue: clCreateCommandQueue_t,
    clCreateCommandQueueWithProperties: clCreateCommandQueueWithProperties_t,
    clRetainCommandQueue: clRetainCommandQueue_t,
    clReleaseCommandQueue: clReleaseCommandQueue_t,
    clGetCommandQueueInfo: clGetCommandQueueInfo_t,
    clFlush: clFlush_t,
    clFinish: clFinish_t,
    clEnqueueMarkerWithWaitList: clEnqueueMarkerWithWaitList_t,
    clEnqueueBarrierWithWaitList: clEnqueueBarrierWithWaitList_t,
    clCreateUserEvent: clCreateUserEvent_t,
    clSetUserEventStatus: clSetUserEventStatus_t,
    clRetainEvent: clRetainEvent_t,
    clReleaseEvent: clReleaseEvent_t,
    clWaitForEvents: clWaitForEvents_t,
    clGetEventInfo: clGetEventInfo_t,
    clGetEventProfilingInfo: clGetEventProfilingInfo_t,
    clSetEventCallback: clSetEventCallback_t,
    clCreateBuffer: clCreateBuffer_t,
    clCreateSubBuffer: clCreateSubBuffer_t,
    clSetMemObjectDestructorCallback: clSetMemObjectDestructorCallback_t,
    clRetainMemObject: clRetainMemObject_t,
    clReleaseMemObject: clReleaseMemObject_t,
    clGetMemObjectInfo: clGetMemObjectInfo_t,
    clEnqueueReadBuffer: clEnqueueReadBuffer_t,
    clEnqueueWriteBuffer: clEnqueueWriteBuffer_t,
    clEnqueueCopyBuffer: clEnqueueCopyBuffer_t,
    clEnqueueReadBufferRect: clEnqueueReadBufferRect_t,
    clEnqueueWriteBufferRect: clEnqueueWriteBufferRect_t,
    clEnqueueCopyBufferRect: clEnqueueCopyBufferRect_t,
    clEnqueueFillBuffer: clEnqueueFillBuffer_t,
    clEnqueueMapBuffer: clEnqueueMapBuffer_t,
    clEnqueueUnmapMemObject: clEnqueueUnmapMemObject_t,
    clCreateImage: clCreateImage_t,
    clGetImageInfo: clGetImageInfo_t,
    clEnqueueReadImage: clEnqueueReadImage_t,
    clEnqueueWriteImage: clEnqueueWriteImage_t,
    clEnqueueCopyImage: clEnqueueCopyImage_t,
    clCreateSampler: clCreateSampler_t,
    clGetSamplerInfo: clGetSamplerInfo_t,
    clRetainSampler: clRetainSampler_t,
    clReleaseSampler: clReleaseSampler_t,
    clCreateProgramWithIL: clCreateProgramWithIL_t,
    clCreateProgramWithBinary: clCreateProgramWithBinary_t,
    clRetainProgram: clRetainProgram_t,
    clReleaseProgram: clReleaseProgram_t,
    clBuildProgram: clBuildProgram_t,
    clCompileProgram: clCompileProgram_t,
    clLinkProgram: clLinkProgram_t,
    clSetProgramSpecializationConstant: clSetProgramSpecializationConstant_t,
    clGetProgramInfo: clGetProgramInfo_t,
    clGetProgramBuildInfo: clGetProgramBuildInfo_t,
    clCreateKernel: clCreateKernel_t,
    clRetainKernel: clRetainKernel_t,
    clReleaseKernel: clReleaseKernel_t,
    clSetKernelArg: clSetKernelArg_t,
    clSetKernelArgSVMPointer: clSetKernelArgSVMPointer_t,
    clEnqueueSVMMemcpy: clEnqueueSVMMemcpy_t,
    clSetKernelExecInfo: clSetKernelExecInfo_t,
    clGetKernelInfo: clGetKernelInfo_t,
    clGetKernelWorkGroupInfo: clGetKernelWorkGroupInfo_t,
    clGetKernelSubGroupInfo: clGetKernelSubGroupInfo_t,
    clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t,
}

type GlobalPointer = unsafe extern "C" fn(
    cl_device_id,
    cl_program,
    *const c_char,
    *mut usize,
    *mut *mut c_void,
) -> cl_int;
type FunctionPointer =
    unsafe extern "C" fn(cl_device_id, cl_program, *const c_char, *mut cl_ulong) -> cl_int;

extensions! {
    "cl_intel_unified_shared_memory" (1, 0, 0) {
        clHostMemAllocINTEL: clHostMemAllocINTEL_t,
        clDeviceMemAllocINTEL: clDeviceMemAllocINTEL_t,
        clSharedMemAllocINTEL: clSharedMemAllocINTEL_t,
        clMemFreeINTEL: clMemFreeINTEL_t,
        clMemBlockingFreeINTEL: clMemBlockingFreeINTEL_t,
        clGetMemAllocInfoINTEL: clGetMemAllocInfoINTEL_t,
        clSetKernelArgMemPointerINTEL: clSetKernelArgMemPointerINTEL_t,
        clEnqueueMemFillINTEL: clEnqueueMemFillINTEL_t,
        clEnqueueMemcpyINTEL: clEnqueueMemcpyINTEL_t,
        clEnqueueMigrateMemINTEL: clEnqueueMigrateMemINTEL_t,
    }
    "cl_khr_command_buffer" (1, 0, 0) {
        clCreateCommandBufferKHR: clCreateCommandBufferKHR_t,
        clReleaseCommandBufferKHR: clReleaseCommandBufferKHR_t,
        clFinalizeCommandBufferKHR: clFinalizeCommandBufferKHR_t,
        clEnqueueCommandBufferKHR: clEnqueueCommandBufferKHR_t,
        clCommandBarrierWithWaitListKHR: clCommandBarrierWithWaitListKHR_t,
        clCommandCopyBufferKHR: clCommandCopyBufferKHR_t,
        clCommandFillBufferKHR: clCommandFillBufferKHR_t,
        clCommandNDRangeKernelKHR: clCommandNDRangeKernelKHR_t,
    }
    "cl_khr_command_buffer_mutable_dispatch" (0, 9, 5) {
        clUpdateMutableCommandsKHR: clUpdateMutableCommandsKHR_t,
    }
    "cl_khr_il_program" (1, 0, 0) {
        clCreateProgramWithILKHR: clCreateProgramWithILKHR_t,
    }
    "cl_khr_suggested_local_work_size" (1, 0, 0) {
        clGetKernelSuggestedLocalWorkSizeKHR: clGetKernelSuggestedLocalWorkSizeKHR_t,
    }
    // Intel's drivers have these without naming an extension.
    "" (0, 0, 0) {
        clGetDeviceGlobalVariablePointerINTEL: Option<GlobalPointer>,
        clGetDeviceFunctionPointerINTEL: Option<FunctionPointer>,
    }
}

/// Calls a function and checks its result: `call!(clFinish(queue))`, or for an extension,
/// `call!(platform, clMemBlockingFreeINTEL(..))`. Must be used in an `unsafe` block.
#[doc(hidden)]
#[macro_export]
macro_rules! opencl_call {
    (@ $table:expr, $function:ident($($argument:expr),*)) => {
        match $table.$function {
            Some(function) => $crate::opencl::check(stringify!($function), function($($argument),*)),
            None => Err($crate::opencl::missing(stringify!($function))),
        }
    };
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::call!(@ $crate::opencl::api(), $function($($argument),*))
    };
    ($platform:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::call!(@ $platform.extensions, $function($($argument),*))
    };
}

/// [`call!`] for a function that returns a value. Its last parameter, the error code, is left out.
#[doc(hidden)]
#[macro_export]
macro_rules! opencl_create {
    (@ $table:expr, $function:ident($($argument:expr),*)) => {
        match $table.$function {
            Some(function) => {
                let mut code = 0;
                let made = function($($argument,)* &raw mut code);
                $crate::opencl::check(stringify!($function), code).map(|()| made)
            }
            None => Err($crate::opencl::missing(stringify!($function))),
        }
    };
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::create!(@ $crate::opencl::api(), $function($($argument),*))
    };
    ($platform:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::create!(@ $platform.extensions, $function($($argument),*))
    };
}

/// An [`Info`](crate::opencl::Info) from a `clGet*Info` call with its last three parameters left
/// out. Must be used in an `unsafe` block, which vouches for the arguments while the result lives.
#[doc(hidden)]
#[macro_export]
macro_rules! opencl_info {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::Info::new(move |size, value, written| $crate::opencl::call!($function($($argument,)* size, value, written)))
    };
    ($platform:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::opencl::Info::new(move |size, value, written| $crate::opencl::call!($platform, $function($($argument,)* size, value, written)))
    };
}
