//! Queries about an OpenCL device's hardware.

use ur_core::{Error, Query, Result};
use ur_driver::opencl::sys::*;
use ur_sys::{
    ur_device_fp_capability_flags_t as Float, ur_device_info_t as Info, ur_device_type_t as Kind,
    ur_memory_order_capability_flags_t as Order, ur_memory_scope_capability_flags_t as Scope,
};

use super::Device;

const INTEL: u32 = 0x8086;

impl Device {
    /// SYCL asks the first few around every launch.
    #[inline]
    pub(crate) fn info(&self, name: Info, query: Query) -> Result<()> {
        match name {
            // OpenCL limits only the range.
            Info::MAX_WORK_GROUPS_3D => query.value([usize::MAX; 3]),
            Info::MAX_WORK_GROUPS => query.value(usize::MAX),
            Info::MAX_COMPUTE_UNITS => query.value(self.compute_units),
            Info::HOST_UNIFIED_MEMORY => query.value(self.shares_host_memory),
            _ => self.ask(name, query),
        }
    }

    fn ask(&self, name: Info, query: Query) -> Result<()> {
        let (raw, version) = (&self.raw, self.raw.version);
        if let Some(name) = same_bytes(name) {
            return query.array(&raw.info(name).array::<u8>()?);
        }
        if let Some(name) = truth(name) {
            return query.value(raw.info(name).flag()?);
        }
        let number = |name| raw.info(name).value::<u32>();
        // Bit fields whose bits mean the same in UR, where they are half as wide.
        let bits = |name, known: bool| {
            Ok::<_, Error>(if known {
                raw.info(name).value::<u64>()? as u32
            } else {
                0
            })
        };
        let is_gpu = self.kind == Kind::GPU;
        let is_intel = raw.is_intel;

        match name {
            // Identity.
            Info::BACKEND_RUNTIME_VERSION => query.string(format!("{}.{}", version.0, version.1)),
            Info::IL_VERSION => query.string(self.il_version()?),
            Info::UUID if raw.has("cl_khr_device_uuid") => {
                query.value(raw.info(CL_DEVICE_UUID_KHR).value::<[u8; 16]>()?)
            }
            Info::PCI_ADDRESS if raw.has("cl_khr_pci_bus_info") => {
                let [domain, bus, device, function] =
                    raw.info(CL_DEVICE_PCI_BUS_INFO_KHR).value::<[u32; 4]>()?;
                query.string(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
            }
            Info::IS_INTEGRATED_GPU => query.value(is_gpu && self.shares_host_memory),

            // Intel's own attributes.
            Info::DEVICE_ID if is_intel => query.value(number(CL_DEVICE_ID_INTEL)?),
            Info::IP_VERSION if is_intel => query.value(number(CL_DEVICE_IP_VERSION_INTEL)?),
            Info::GPU_EU_COUNT if is_intel && is_gpu => query.value(self.compute_units),
            Info::GPU_EU_SLICES if is_intel => query.value(number(CL_DEVICE_NUM_SLICES_INTEL)?),
            Info::GPU_SUBSLICES_PER_SLICE if is_intel => {
                query.value(number(CL_DEVICE_NUM_SUB_SLICES_PER_SLICE_INTEL)?)
            }
            Info::GPU_EU_COUNT_PER_SUBSLICE if is_intel => {
                query.value(number(CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL)?)
            }
            Info::GPU_HW_THREADS_PER_EU if is_intel => {
                query.value(number(CL_DEVICE_NUM_THREADS_PER_EU_INTEL)?)
            }
            Info::NUM_COMPUTE_UNITS if is_intel && is_gpu => query.value(
                number(CL_DEVICE_NUM_SLICES_INTEL)?
                    * number(CL_DEVICE_NUM_SUB_SLICES_PER_SLICE_INTEL)?,
            ),
            Info::ESIMD_SUPPORT => query.value(is_gpu && number(CL_DEVICE_VENDOR_ID)? == INTEL),

            // Sub-devices.
            Info::SUPPORTED_PARTITIONS => query.array(&self.partition_schemes()?),
            Info::PARTITION_TYPE => query.array(&self.own_partition()?),
            Info::PARTITION_AFFINITY_DOMAIN => {
                query.value(bits(CL_DEVICE_PARTITION_AFFINITY_DOMAIN, true)?)
            }
            Info::BUILD_ON_SUBDEVICE => query.value(is_gpu),

            // Execution.
            Info::NUM_COMPUTE_UNITS => query.value(self.compute_units),
            Info::MAX_NUM_SUB_GROUPS if version >= (2, 1) => {
                query.value(number(CL_DEVICE_MAX_NUM_SUB_GROUPS)?.max(1))
            }
            Info::MAX_NUM_SUB_GROUPS | Info::MAX_COMPUTE_QUEUE_INDICES => query.value(1u32),
            Info::SUB_GROUP_SIZES_INTEL => query.array(&self.sub_group_sizes()?),
            Info::SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => query.value(
                version >= (2, 1)
                    && raw
                        .info(CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS)
                        .flag()?,
            ),
            Info::EXECUTION_CAPABILITIES => {
                query.value(bits(CL_DEVICE_EXECUTION_CAPABILITIES, true)?)
            }
            Info::QUEUE_PROPERTIES | Info::QUEUE_ON_HOST_PROPERTIES => {
                query.value(self.queue_flags as u32)
            }
            Info::QUEUE_ON_DEVICE_PROPERTIES => query.value(bits(
                CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES,
                version >= (2, 0),
            )?),
            Info::MAX_READ_WRITE_IMAGE_ARGS if version >= (2, 0) => {
                query.value(number(CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS)?)
            }

            // Arithmetic.
            Info::SINGLE_FP_CONFIG => query.value(float(bits(CL_DEVICE_SINGLE_FP_CONFIG, true)?)),
            Info::DOUBLE_FP_CONFIG => query.value(float(bits(CL_DEVICE_DOUBLE_FP_CONFIG, true)?)),
            Info::HALF_FP_CONFIG => query.value(float(bits(
                CL_DEVICE_HALF_FP_CONFIG,
                raw.has("cl_khr_fp16"),
            )?)),

            // Atomics.
            Info::ATOMIC_64 => query.value(
                raw.has("cl_khr_int64_base_atomics") && raw.has("cl_khr_int64_extended_atomics"),
            ),
            Info::ATOMIC_MEMORY_ORDER_CAPABILITIES => {
                query.value(orders(self.atomics(CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES)?))
            }
            Info::ATOMIC_MEMORY_SCOPE_CAPABILITIES => {
                query.value(scopes(self.atomics(CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES)?))
            }
            Info::ATOMIC_FENCE_ORDER_CAPABILITIES => query.value(orders(
                self.atomics(CL_DEVICE_ATOMIC_FENCE_CAPABILITIES)? | CL_DEVICE_ATOMIC_ORDER_ACQ_REL,
            )),
            Info::ATOMIC_FENCE_SCOPE_CAPABILITIES => {
                query.value(scopes(self.atomics(CL_DEVICE_ATOMIC_FENCE_CAPABILITIES)?))
            }

            // USM.
            Info::USM_HOST_SUPPORT => {
                query.value(bits(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL, self.has_usm())?)
            }
            Info::USM_DEVICE_SUPPORT => query.value(bits(
                CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL,
                self.has_usm(),
            )?),
            Info::USM_SINGLE_SHARED_SUPPORT => query.value(bits(
                CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL,
                self.has_usm(),
            )?),
            Info::USM_CROSS_SHARED_SUPPORT => query.value(bits(
                CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL,
                self.has_usm(),
            )?),
            Info::USM_SYSTEM_SHARED_SUPPORT => query.value(bits(
                CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL,
                self.has_usm(),
            )?),

            _ => self.feature_info(name, query),
        }
    }

    /// OpenCL 1 has only the least of atomics, OpenCL 2 has them all, and OpenCL 3 says which.
    fn atomics(&self, name: cl_device_info) -> Result<u64> {
        match self.raw.version.0 {
            ..=1 => Ok(0),
            2 => Ok(u64::MAX),
            _ => self.raw.info(name).value(),
        }
    }
}

fn orders(atomics: u64) -> Order {
    Order::RELAXED
        | (Order::ACQUIRE | Order::RELEASE | Order::ACQ_REL)
            .when(atomics & CL_DEVICE_ATOMIC_ORDER_ACQ_REL != 0)
        | Order::SEQ_CST.when(atomics & CL_DEVICE_ATOMIC_ORDER_SEQ_CST != 0)
}

fn scopes(atomics: u64) -> Scope {
    Scope::WORK_ITEM
        | Scope::SUB_GROUP
        | Scope::WORK_GROUP
        | Scope::DEVICE.when(atomics & CL_DEVICE_ATOMIC_SCOPE_DEVICE != 0)
        | Scope::SYSTEM.when(atomics & CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES != 0)
}

fn float(config: u32) -> Float {
    let meanings = [
        (CL_FP_DENORM, Float::DENORM),
        (CL_FP_INF_NAN, Float::INF_NAN),
        (CL_FP_ROUND_TO_NEAREST, Float::ROUND_TO_NEAREST),
        (CL_FP_ROUND_TO_ZERO, Float::ROUND_TO_ZERO),
        (CL_FP_ROUND_TO_INF, Float::ROUND_TO_INF),
        (CL_FP_FMA, Float::FMA),
        (CL_FP_SOFT_FLOAT, Float::SOFT_FLOAT),
        (
            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
            Float::CORRECTLY_ROUNDED_DIVIDE_SQRT,
        ),
    ];
    meanings.into_iter().fold(Float::EMPTY, |all, (bit, flag)| {
        all | flag.when(u64::from(config) & bit != 0)
    })
}

/// The OpenCL query whose answer is a `cl_bool` of the same meaning.
fn truth(name: Info) -> Option<cl_device_info> {
    Some(match name {
        Info::AVAILABLE => CL_DEVICE_AVAILABLE,
        Info::COMPILER_AVAILABLE => CL_DEVICE_COMPILER_AVAILABLE,
        Info::LINKER_AVAILABLE => CL_DEVICE_LINKER_AVAILABLE,
        Info::ENDIAN_LITTLE => CL_DEVICE_ENDIAN_LITTLE,
        Info::ERROR_CORRECTION_SUPPORT => CL_DEVICE_ERROR_CORRECTION_SUPPORT,
        Info::PREFERRED_INTEROP_USER_SYNC => CL_DEVICE_PREFERRED_INTEROP_USER_SYNC,
        _ => return None,
    })
}

/// The OpenCL query whose answer has the same type and meaning.
fn same_bytes(name: Info) -> Option<cl_device_info> {
    Some(match name {
        Info::NAME => CL_DEVICE_NAME,
        Info::VENDOR => CL_DEVICE_VENDOR,
        Info::VENDOR_ID => CL_DEVICE_VENDOR_ID,
        Info::DRIVER_VERSION => CL_DRIVER_VERSION,
        Info::PROFILE => CL_DEVICE_PROFILE,
        Info::VERSION => CL_DEVICE_VERSION,
        Info::EXTENSIONS => CL_DEVICE_EXTENSIONS,
        Info::BUILT_IN_KERNELS => CL_DEVICE_BUILT_IN_KERNELS,
        Info::MAX_CLOCK_FREQUENCY => CL_DEVICE_MAX_CLOCK_FREQUENCY,
        Info::MAX_WORK_ITEM_DIMENSIONS => CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS,
        Info::MAX_WORK_ITEM_SIZES => CL_DEVICE_MAX_WORK_ITEM_SIZES,
        Info::MAX_WORK_GROUP_SIZE => CL_DEVICE_MAX_WORK_GROUP_SIZE,
        Info::MAX_PARAMETER_SIZE => CL_DEVICE_MAX_PARAMETER_SIZE,
        Info::PRINTF_BUFFER_SIZE => CL_DEVICE_PRINTF_BUFFER_SIZE,
        Info::PROFILING_TIMER_RESOLUTION => CL_DEVICE_PROFILING_TIMER_RESOLUTION,
        Info::PARTITION_MAX_SUB_DEVICES => CL_DEVICE_PARTITION_MAX_SUB_DEVICES,
        Info::PREFERRED_VECTOR_WIDTH_CHAR => CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR,
        Info::PREFERRED_VECTOR_WIDTH_SHORT => CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT,
        Info::PREFERRED_VECTOR_WIDTH_INT => CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT,
        Info::PREFERRED_VECTOR_WIDTH_LONG => CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG,
        Info::PREFERRED_VECTOR_WIDTH_LONG_LONG => CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG,
        Info::PREFERRED_VECTOR_WIDTH_FLOAT => CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT,
        Info::PREFERRED_VECTOR_WIDTH_DOUBLE => CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE,
        Info::PREFERRED_VECTOR_WIDTH_HALF => CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF,
        Info::NATIVE_VECTOR_WIDTH_CHAR => CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR,
        Info::NATIVE_VECTOR_WIDTH_SHORT => CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT,
        Info::NATIVE_VECTOR_WIDTH_INT => CL_DEVICE_NATIVE_VECTOR_WIDTH_INT,
        Info::NATIVE_VECTOR_WIDTH_LONG => CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG,
        Info::NATIVE_VECTOR_WIDTH_LONG_LONG => CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG,
        Info::NATIVE_VECTOR_WIDTH_FLOAT => CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT,
        Info::NATIVE_VECTOR_WIDTH_DOUBLE => CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE,
        Info::NATIVE_VECTOR_WIDTH_HALF => CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF,
        Info::ADDRESS_BITS => CL_DEVICE_ADDRESS_BITS,
        Info::MAX_MEM_ALLOC_SIZE => CL_DEVICE_MAX_MEM_ALLOC_SIZE,
        Info::MEM_BASE_ADDR_ALIGN => CL_DEVICE_MEM_BASE_ADDR_ALIGN,
        Info::GLOBAL_MEM_SIZE => CL_DEVICE_GLOBAL_MEM_SIZE,
        Info::GLOBAL_MEM_CACHE_TYPE => CL_DEVICE_GLOBAL_MEM_CACHE_TYPE,
        Info::GLOBAL_MEM_CACHE_SIZE => CL_DEVICE_GLOBAL_MEM_CACHE_SIZE,
        Info::GLOBAL_MEM_CACHELINE_SIZE => CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE,
        Info::MAX_CONSTANT_BUFFER_SIZE => CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
        Info::MAX_CONSTANT_ARGS => CL_DEVICE_MAX_CONSTANT_ARGS,
        Info::LOCAL_MEM_TYPE => CL_DEVICE_LOCAL_MEM_TYPE,
        Info::LOCAL_MEM_SIZE => CL_DEVICE_LOCAL_MEM_SIZE,
        Info::MAX_READ_IMAGE_ARGS => CL_DEVICE_MAX_READ_IMAGE_ARGS,
        Info::MAX_WRITE_IMAGE_ARGS => CL_DEVICE_MAX_WRITE_IMAGE_ARGS,
        Info::IMAGE2D_MAX_WIDTH => CL_DEVICE_IMAGE2D_MAX_WIDTH,
        Info::IMAGE2D_MAX_HEIGHT => CL_DEVICE_IMAGE2D_MAX_HEIGHT,
        Info::IMAGE3D_MAX_WIDTH => CL_DEVICE_IMAGE3D_MAX_WIDTH,
        Info::IMAGE3D_MAX_HEIGHT => CL_DEVICE_IMAGE3D_MAX_HEIGHT,
        Info::IMAGE3D_MAX_DEPTH => CL_DEVICE_IMAGE3D_MAX_DEPTH,
        Info::IMAGE_MAX_BUFFER_SIZE => CL_DEVICE_IMAGE_MAX_BUFFER_SIZE,
        Info::IMAGE_MAX_ARRAY_SIZE => CL_DEVICE_IMAGE_MAX_ARRAY_SIZE,
        Info::MAX_SAMPLERS => CL_DEVICE_MAX_SAMPLERS,
        _ => return None,
    })
}
