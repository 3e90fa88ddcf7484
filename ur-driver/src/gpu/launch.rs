//! A kernel launch, as plain data that a stream or a graph can take.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUlaunchAttribute, CUlaunchAttributeID, CUlaunchAttributeValue,
    CUlaunchConfig,
};
use smallvec::SmallVec;
use ur_core::Result;

use super::{Function, Stream, call};

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub shape: Shape,
    /// The values of all the function's parameters.
    pub arguments: &'a [u8],
    /// Where each parameter's value starts in `arguments`.
    pub offsets: &'a [u32],
}

/// All of a launch but its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub function: Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory, in bytes.
    pub shared: u32,
    pub options: LaunchOptions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchOptions {
    pub cooperative: bool,
    /// May start before the launch ahead of it has ended.
    pub early_start: bool,
    pub cluster: Option<[u32; 3]>,
}

impl LaunchOptions {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn attributes(&self) -> SmallVec<CUlaunchAttribute, 3> {
        use CUlaunchAttributeID::*;
        let attribute = |id, words: [u32; 3]| {
            let mut pad = [0; 64];
            for (slot, byte) in pad
                .iter_mut()
                .zip(words.iter().flat_map(|word| word.to_ne_bytes()))
            {
                *slot = byte as _;
            }
            CUlaunchAttribute {
                id,
                pad: [0; 4],
                value: CUlaunchAttributeValue { pad },
            }
        };
        let wanted = [
            self.cooperative
                .then(|| attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0])),
            self.early_start.then(|| {
                attribute(
                    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                    [1, 0, 0],
                )
            }),
            self.cluster
                .map(|size| attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, size)),
        ];
        wanted.into_iter().flatten().collect()
    }
}

impl Launch<'_> {
    /// Calls `consume` with the driver's description, whose pointers last for that call.
    #[inline]
    pub(super) fn with_raw<T>(&self, consume: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let mut pointers = SmallVec::<*mut c_void, 128>::new();
        pointers.extend(
            self.offsets
                .iter()
                .map(|&offset| self.arguments[offset as usize..].as_ptr().cast_mut().cast()),
        );
        let Shape {
            function,
            grid,
            block,
            shared,
            ..
        } = self.shape;
        consume(&CUDA_KERNEL_NODE_PARAMS {
            func: function.raw(),
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared,
            kernelParams: if pointers.is_empty() {
                ptr::null_mut()
            } else {
                pointers.as_mut_ptr()
            },
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }
}

impl Stream {
    pub fn launch(&self, launch: &Launch) -> Result<()> {
        let Shape {
            grid: [x, y, z],
            block: [i, j, k],
            shared,
            options,
            ..
        } = launch.shape;
        launch.with_raw(|raw| {
            if options.is_plain() {
                // SAFETY: there is a value for each parameter, which the driver copies before it returns.
                return unsafe {
                    call!(
                        self.device,
                        cuLaunchKernel(
                            raw.func,
                            x,
                            y,
                            z,
                            i,
                            j,
                            k,
                            shared,
                            self.raw(),
                            raw.kernelParams,
                            raw.extra
                        )
                    )
                };
            }
            let mut attributes = options.attributes();
            let config = CUlaunchConfig {
                gridDimX: x,
                gridDimY: y,
                gridDimZ: z,
                blockDimX: i,
                blockDimY: j,
                blockDimZ: k,
                sharedMemBytes: shared,
                hStream: self.raw(),
                attrs: attributes.as_mut_ptr(),
                numAttrs: attributes.len() as u32,
            };
            // SAFETY: as above.
            unsafe {
                call!(
                    self.device,
                    cuLaunchKernelEx(&config, raw.func, raw.kernelParams, raw.extra)
                )
            }
        })
    }
}
