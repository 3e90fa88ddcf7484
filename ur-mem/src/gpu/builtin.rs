//! Launches of our own kernels.

use smallvec::SmallVec;
use ur_core::Result;
use ur_driver::gpu::{Function, Launch, LaunchOptions, Shape};
use ur_queue::gpu::Sink;

pub const BLOCK: usize = 256;

/// Launches at least `threads` threads of `function`. Each argument is the bytes of one parameter.
pub fn launch(
    sink: &mut dyn Sink,
    function: Function,
    threads: usize,
    arguments: &[&[u8]],
) -> Result<()> {
    let (mut bytes, mut offsets) = (SmallVec::<u8, 512>::new(), SmallVec::<u32, 8>::new());
    for argument in arguments {
        offsets.push(bytes.len() as u32);
        bytes.extend_from_slice_copy(argument);
    }
    let (grid, block) = ([threads.div_ceil(BLOCK) as u32, 1, 1], [BLOCK as u32, 1, 1]);
    let shape = Shape {
        function,
        grid,
        block,
        shared: 0,
        options: LaunchOptions::default(),
    };
    sink.launch(&Launch {
        shape,
        arguments: &bytes,
        offsets: &offsets,
    })
}
