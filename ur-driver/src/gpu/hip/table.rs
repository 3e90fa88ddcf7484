//! Fills the shared table: with HIP's own function where it takes and does the same as CUDA's, and
//! else with a shim. A row that is left out is a feature that the back end does not report.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::offset_of;

use cudarc::driver::sys::*;

use super::exit::{Admitted, Entry};
use super::sys::*;
use super::{RUNTIME, Runtime, images, mapping, shims};
use crate::gpu::Api;
use crate::gpu::driver::code;

/// A type of CUDA's whose values mean to HIP, as an `H`, what they mean to CUDA.
trait Twin<H> {}

impl<C: Twin<H>, H> Twin<*mut H> for *mut C {}
impl<C: Twin<H>, H> Twin<*const H> for *const C {}

impl Twin<c_void> for CUextMemory_st {}

macro_rules! twins {
    ($($cuda:ty = $hip:ty),* $(,)?) => {$(
        impl Twin<$hip> for $cuda {}
        const _: () = assert!(size_of::<$cuda>() == size_of::<$hip>());
    )*};
}

twins! {
    c_void = c_void, c_char = c_char, c_int = c_int, c_uint = c_uint, c_uint = c_int, u8 = u8,
    u16 = u16, u64 = u64, usize = usize, f32 = f32,
    CUdeviceptr = *mut c_void, CUdeviceptr = *const c_void, CUuuid = hipUUID,
    CUstream_st = ihipStream_t, CUevent_st = ihipEvent_t, CUmod_st = ihipModule_t,
    CUfunc_st = ihipModuleSymbol_t, CUgraph_st = ihipGraph, CUgraphNode_st = hipGraphNode,
    CUgraphExec_st = hipGraphExec,
    CUfunction_attribute = hipFunction_attribute, CUmem_advise = hipMemoryAdvise,
    CUipcMemHandle = hipIpcMemHandle_t,
    CUmemGenericAllocationHandle = hipMemGenericAllocationHandle_t,
    CUmemAllocationHandleType = hipMemAllocationHandleType,
    CUarray_st = hipArray, CUtexObject = hipTextureObject_t, CUsurfObject = hipSurfaceObject_t,
}

/// Twin structures, with the fields that shared code sets. One that HIP names otherwise has both names.
macro_rules! twin_structures {
    ($($cuda:ty = $hip:ty { $($($field:ident).+ $(= $($renamed:ident).+)?),* })*) => {$(
        twins!($cuda = $hip);
        $(twin_structures!(@field $cuda, $hip, $($field).+ $(, $($renamed).+)?);)*
    )*};
    (@field $cuda:ty, $hip:ty, $($field:ident).+) => {
        twin_structures!(@field $cuda, $hip, $($field).+, $($field).+);
    };
    (@field $cuda:ty, $hip:ty, $($field:ident).+, $($renamed:ident).+) => {
        const _: () = assert!(offset_of!($cuda, $($field).+) == offset_of!($hip, $($renamed).+));
    };
}

twin_structures! {
    CUmemLocation = hipMemLocation { type_, id }
    CUmemAccessDesc = hipMemAccessDesc { location, flags }
    CUmemAllocationProp = hipMemAllocationProp { type_, requestedHandleTypes = __bindgen_anon_1, location }
    CUDA_EXTERNAL_MEMORY_HANDLE_DESC = hipExternalMemoryHandleDesc { type_, handle.fd, size, flags }
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC = hipExternalMemoryBufferDesc { offset, size, flags }
    CUDA_ARRAY3D_DESCRIPTOR = HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags }
    CUDA_RESOURCE_VIEW_DESC = HIP_RESOURCE_VIEW_DESC {}
    CUDA_RESOURCE_DESC = HIP_RESOURCE_DESC {
        resType, res.array.hArray, res.pitch2D.devPtr, res.pitch2D.format, res.pitch2D.numChannels,
        res.pitch2D.width, res.pitch2D.height, res.pitch2D.pitchInBytes
    }
    CUDA_TEXTURE_DESC = HIP_TEXTURE_DESC {
        addressMode, filterMode, flags, maxAnisotropy, mipmapFilterMode, mipmapLevelBias,
        minMipmapLevelClamp, maxMipmapLevelClamp
    }
}

macro_rules! twin_functions {
    () => {
        impl Twin<unsafe extern "C" fn() -> c_int> for unsafe extern "C" fn() -> c_int {}
    };
    ($c:ident $h:ident $($cuda:ident $hip:ident)*) => {
        impl<$c: Twin<$h>, $h, $($cuda: Twin<$hip>, $hip),*>
            Twin<unsafe extern "C" fn($h, $($hip),*) -> c_int>
            for unsafe extern "C" fn($c, $($cuda),*) -> c_int {}
        twin_functions!($($cuda $hip)*);
    };
}
twin_functions!(C0 H0 C1 H1 C2 H2 C3 H3 C4 H4 C5 H5 C6 H6 C7 H7 C8 H8 C9 H9 C10 H10);

fn twin<C: Twin<H>, H>(function: Option<H>) -> Option<C> {
    // SAFETY: both are function pointers, whose parameters are twins.
    function.map(|function| unsafe { std::mem::transmute_copy(&function) })
}

/// The numbers that pass through untranslated.
macro_rules! same_numbers {
    ($($cuda:expr => $hip:expr),* $(,)?) => {
        const _: () = { $(assert!($cuda as i64 == $hip as i64);)* };
    };
}

same_numbers! {
    code::INVALID_VALUE => hipErrorInvalidValue,
    code::NOT_FOUND => hipErrorNotFound,
    code::NOT_READY => hipErrorNotReady,
    code::NOT_SUPPORTED => hipErrorNotSupported,
    CUresult::CUDA_ERROR_OUT_OF_MEMORY => hipErrorOutOfMemory,
    CUresult::CUDA_ERROR_NOT_INITIALIZED => hipErrorNotInitialized,
    CUresult::CUDA_ERROR_DEINITIALIZED => hipErrorDeinitialized,
    CUresult::CUDA_ERROR_INVALID_DEVICE => hipErrorInvalidDevice,
    CUresult::CUDA_ERROR_INVALID_CONTEXT => hipErrorInvalidContext,
    CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => hipErrorLaunchOutOfResources,
    CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => hipErrorCooperativeLaunchTooLarge,
    CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => hipErrorPeerAccessAlreadyEnabled,
    CUresult::CUDA_ERROR_PEER_ACCESS_NOT_ENABLED => hipErrorPeerAccessNotEnabled,
    CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED => hipErrorHostMemoryAlreadyRegistered,
    CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS => hipIpcMemLazyEnablePeerAccess,
    CU_MEMHOSTREGISTER_PORTABLE => hipHostRegisterPortable,
    CU_MEMHOSTREGISTER_DEVICEMAP => hipHostRegisterMapped,
    CUstream_flags::CU_STREAM_NON_BLOCKING => hipStreamNonBlocking,
    CUevent_flags::CU_EVENT_DISABLE_TIMING => hipEventDisableTiming,
    CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL => hipMemAttachGlobal,
    CU_MEMHOSTALLOC_PORTABLE => hipHostMallocPortable,
    CU_MEMHOSTALLOC_DEVICEMAP => hipHostMallocMapped,
    CUmem_advise::CU_MEM_ADVISE_SET_READ_MOSTLY => hipMemAdviseSetReadMostly,
    CUmem_advise::CU_MEM_ADVISE_UNSET_READ_MOSTLY => hipMemAdviseUnsetReadMostly,
    CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION => hipMemAdviseSetPreferredLocation,
    CUmem_advise::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => hipMemAdviseUnsetPreferredLocation,
    CUmem_advise::CU_MEM_ADVISE_SET_ACCESSED_BY => hipMemAdviseSetAccessedBy,
    CUmem_advise::CU_MEM_ADVISE_UNSET_ACCESSED_BY => hipMemAdviseUnsetAccessedBy,
    CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
    CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS => HIP_FUNC_ATTRIBUTE_NUM_REGS,
    CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED => hipMemAllocationTypePinned,
    CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE => hipMemLocationTypeDevice,
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR.0 => hipMemHandleTypePosixFileDescriptor,
    CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM => hipMemAllocationGranularityMinimum,
    CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_RECOMMENDED => hipMemAllocationGranularityRecommended,
    CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_NONE => hipMemAccessFlagsProtNone,
    CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ => hipMemAccessFlagsProtRead,
    CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE => hipMemAccessFlagsProtReadWrite,
    CUexternalMemoryHandleType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD => hipExternalMemoryHandleTypeOpaqueFd,
    CUDA_ARRAY3D_SURFACE_LDST => hipArraySurfaceLoadStore,
    CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8 => HIP_AD_FORMAT_UNSIGNED_INT8,
    CUarray_format::CU_AD_FORMAT_UNSIGNED_INT16 => HIP_AD_FORMAT_UNSIGNED_INT16,
    CUarray_format::CU_AD_FORMAT_UNSIGNED_INT32 => HIP_AD_FORMAT_UNSIGNED_INT32,
    CUarray_format::CU_AD_FORMAT_SIGNED_INT8 => HIP_AD_FORMAT_SIGNED_INT8,
    CUarray_format::CU_AD_FORMAT_SIGNED_INT16 => HIP_AD_FORMAT_SIGNED_INT16,
    CUarray_format::CU_AD_FORMAT_SIGNED_INT32 => HIP_AD_FORMAT_SIGNED_INT32,
    CUarray_format::CU_AD_FORMAT_HALF => HIP_AD_FORMAT_HALF,
    CUarray_format::CU_AD_FORMAT_FLOAT => HIP_AD_FORMAT_FLOAT,
    CUresourcetype::CU_RESOURCE_TYPE_ARRAY => HIP_RESOURCE_TYPE_ARRAY,
    CUresourcetype::CU_RESOURCE_TYPE_PITCH2D => HIP_RESOURCE_TYPE_PITCH2D,
    CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP => HIP_TR_ADDRESS_MODE_WRAP,
    CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP => HIP_TR_ADDRESS_MODE_CLAMP,
    CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR => HIP_TR_ADDRESS_MODE_MIRROR,
    CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER => HIP_TR_ADDRESS_MODE_BORDER,
    CUfilter_mode::CU_TR_FILTER_MODE_POINT => HIP_TR_FILTER_MODE_POINT,
    CUfilter_mode::CU_TR_FILTER_MODE_LINEAR => HIP_TR_FILTER_MODE_LINEAR,
    CU_TRSF_READ_AS_INTEGER => HIP_TRSF_READ_AS_INTEGER,
    CU_TRSF_NORMALIZED_COORDINATES => HIP_TRSF_NORMALIZED_COORDINATES,
    CU_TRSF_SRGB => HIP_TRSF_SRGB,
}

macro_rules! rows {
    ($runtime:ident; $($row:ident = $function:ident,)* ; $($shimmed:ident = $shim:expr,)*) => {
        Api {
            $($row: twin($runtime.$function.map(|function| {
                struct Own;
                impl Entry for Own {
                    fn address() -> *const () {
                        let function = RUNTIME.get().and_then(|runtime| runtime.$function);
                        function.expect("it was there for the table") as *const ()
                    }
                }
                // SAFETY: there is one runtime.
                unsafe { function.admitted::<Own>() }
            })),)*
            $($shimmed: Some($shim),)*
            ..Api::default()
        }
    };
}

pub fn fill(runtime: &Runtime) -> Api {
    rows! { runtime;
        cuInit = hipInit,
        cuDeviceGetCount = hipGetDeviceCount,
        cuDeviceGet = hipDeviceGet,
        cuDeviceGetName = hipDeviceGetName,
        cuDeviceGetUuid_v2 = hipDeviceGetUuid,
        cuDeviceGetPCIBusId = hipDeviceGetPCIBusId,
        cuDeviceTotalMem_v2 = hipDeviceTotalMem,
        cuCtxSynchronize = hipDeviceSynchronize,
        cuCtxGetStreamPriorityRange = hipDeviceGetStreamPriorityRange,
        cuStreamCreateWithPriority = hipStreamCreateWithPriority,
        cuStreamDestroy_v2 = hipStreamDestroy,
        cuStreamSynchronize = hipStreamSynchronize,
        cuStreamQuery = hipStreamQuery,
        cuStreamWaitEvent = hipStreamWaitEvent,
        cuEventCreate = hipEventCreateWithFlags,
        cuEventDestroy_v2 = hipEventDestroy,
        cuEventRecord = hipEventRecord,
        cuEventSynchronize = hipEventSynchronize,
        cuEventQuery = hipEventQuery,
        cuEventElapsedTime = hipEventElapsedTime,
        cuMemGetInfo_v2 = hipMemGetInfo,
        cuMemAlloc_v2 = hipMalloc,
        cuMemAllocManaged = hipMallocManaged,
        cuMemFree_v2 = hipFree,
        cuMemHostAlloc = hipHostMalloc,
        cuMemFreeHost = hipHostFree,
        cuMemsetD8Async = hipMemsetD8Async,
        cuMemsetD16Async = hipMemsetD16Async,
        cuMemsetD32Async = hipMemsetD32Async,
        cuMemPrefetchAsync = hipMemPrefetchAsync,
        cuMemAdvise = hipMemAdvise,
        cuMemHostRegister_v2 = hipHostRegister,
        cuMemHostUnregister = hipHostUnregister,
        cuDeviceCanAccessPeer = hipDeviceCanAccessPeer,
        cuIpcGetMemHandle = hipIpcGetMemHandle,
        cuIpcOpenMemHandle_v2 = hipIpcOpenMemHandle,
        cuIpcCloseMemHandle = hipIpcCloseMemHandle,
        cuMemCreate = hipMemCreate,
        cuMemRelease = hipMemRelease,
        cuMemSetAccess = hipMemSetAccess,
        cuMemGetAccess = hipMemGetAccess,
        cuMemExportToShareableHandle = hipMemExportToShareableHandle,
        cuImportExternalMemory = hipImportExternalMemory,
        cuExternalMemoryGetMappedBuffer = hipExternalMemoryGetMappedBuffer,
        cuDestroyExternalMemory = hipDestroyExternalMemory,
        cuArray3DCreate_v2 = hipArray3DCreate,
        cuArray3DGetDescriptor_v2 = hipArray3DGetDescriptor,
        cuArrayDestroy = hipArrayDestroy,
        cuSurfObjectDestroy = hipDestroySurfaceObject,
        cuTexObjectCreate = hipTexObjectCreate,
        cuTexObjectDestroy = hipTexObjectDestroy,
        cuModuleUnload = hipModuleUnload,
        cuModuleGetFunction = hipModuleGetFunction,
        cuModuleGetGlobal_v2 = hipModuleGetGlobal,
        cuFuncGetAttribute = hipFuncGetAttribute,
        cuOccupancyMaxActiveBlocksPerMultiprocessor = hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
        cuLaunchKernel = hipModuleLaunchKernel,
        cuGraphCreate = hipGraphCreate,
        cuGraphDestroy = hipGraphDestroy,
        cuGraphAddChildGraphNode = hipGraphAddChildGraphNode,
        cuGraphAddEmptyNode = hipGraphAddEmptyNode,
        cuGraphDestroyNode = hipGraphDestroyNode,
        cuGraphNodeSetEnabled = hipGraphNodeSetEnabled,
        cuGraphInstantiateWithFlags = hipGraphInstantiateWithFlags,
        cuGraphExecDestroy = hipGraphExecDestroy,
        cuGraphLaunch = hipGraphLaunch,
        ;
        cuDeviceGetAttribute = super::attributes::device_attribute,
        cuDeviceGetP2PAttribute = super::attributes::peer_attribute,
        cuDevicePrimaryCtxRetain = shims::retain_context,
        cuDevicePrimaryCtxRelease_v2 = shims::release_context,
        cuCtxGetCurrent = shims::current_context,
        cuCtxSetCurrent = shims::set_context,
        cuCtxEnablePeerAccess = shims::enable_peer,
        cuCtxDisablePeerAccess = shims::disable_peer,
        cuFuncGetName = shims::function_name,
        cuPointerGetAttributes = shims::pointer_attributes,
        cuMemGetAllocationGranularity = mapping::granularity,
        cuMemAddressReserve = mapping::reserve,
        cuMemAddressFree = mapping::free,
        cuMemMap = mapping::map,
        cuMemUnmap = mapping::unmap,
        cuMemImportFromShareableHandle = mapping::import,
        cuSurfObjectCreate = images::create_surface,
        cuMemcpyAsync = shims::copy,
        cuMemcpy3DAsync_v2 = shims::copy_box,
        cuFuncSetCacheConfig = shims::prefer_cache,
        cuLaunchKernelEx = shims::launch_with_attributes,
        cuGraphAddKernelNode_v2 = shims::add_kernel,
        cuGraphAddMemcpyNode = shims::add_copy,
        cuGraphAddMemsetNode = shims::add_fill,
        cuGraphExecKernelNodeSetParams_v2 = shims::set_kernel,
    }
}
