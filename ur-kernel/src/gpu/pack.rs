//! Checks a launch and packs its arguments for the driver, on the stack.

use smallvec::SmallVec;
use ur_core::{Result, ensure, error};
use ur_driver::gpu::{self as driver, Shape};
use ur_mem::gpu::ImageArguments;
use ur_queue::gpu::Sink;

use super::entry::{Signature, size_of_argument};
use crate::{Argument, Arguments, Launch};

/// The twin kernel takes the global offset as three 32-bit numbers.
const OFFSET_SIZE: usize = 12;
/// For each multiprocessor, an eighth of the threads that it can hold.
const PROMPT_ITEMS: usize = 256;
/// The alignment of the widest vector.
const LARGEST_ALIGNMENT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Given {
    Not,
    Plain,
    Local(usize),
}

pub(crate) fn launch(launch: &Launch, sink: &mut dyn Sink) -> Result<()> {
    let Launch {
        kernel,
        range,
        arguments,
        properties,
    } = launch;
    let entry = kernel.native.gpu()?.on(sink.slot())?;
    if range.is_empty() {
        return Ok(());
    }
    let block = match properties.options.cluster.filter(|_| range.local.is_none()) {
        Some(cluster) => entry.group_for_cluster(&kernel.facts, range, cluster)?,
        None => entry.group(&kernel.facts, range)?,
    };
    let limits = entry.limits();
    ensure!(
        !properties.options.cooperative || limits.cooperative,
        ERROR_UNSUPPORTED_FEATURE,
        "the device has no cooperative launches"
    );
    ensure!(
        properties.options.cluster.is_none() || limits.clusters,
        ERROR_UNSUPPORTED_FEATURE,
        "the device has no clusters"
    );

    let guessed;
    let signature = match &entry.signature {
        Some(signature) => signature,
        None => {
            guessed = signature_of(*arguments, limits.arguments)?;
            &guessed
        }
    };
    let count = signature.sizes.len();
    let end = signature.offsets[count] as usize;
    let mut bytes = SmallVec::<u8, { 4096 + 16 }>::new();
    bytes.resize(end + OFFSET_SIZE, 0);
    let mut given = SmallVec::<Given, 128>::new();
    given.resize(count, Given::Not);
    let mut images = ImageArguments::default();

    arguments.visit(&mut |index, argument| {
        let place = &mut bytes[signature.place(index, argument)?];
        given[index] = Given::Plain;
        match argument {
            Argument::Value(value) => place.copy_from_slice(value),
            Argument::Pointer(address) => place.copy_from_slice(&address.0.to_ne_bytes()),
            Argument::Mem(None, _) => place.fill(0),
            Argument::Mem(Some(mem), access) => {
                mem.check_context(kernel.context())?;
                let handle = match &mem.native {
                    ur_mem::Native::Gpu(buffer) => buffer.address(sink, access)?.0 as u64,
                    _ => images.add(mem, sink, access)?,
                };
                place.copy_from_slice(&handle.to_ne_bytes());
            }
            Argument::Sampler(sampler) => {
                place.copy_from_slice(&(sampler.argument(kernel.context())? as u32).to_ne_bytes())
            }
            Argument::Local(size) => given[index] = Given::Local(size),
        }
        Ok(())
    })?;

    // Local arguments are offsets into dynamic shared memory, after any scratch.
    let mut shared = properties.scratch;
    for (index, given) in given.iter().enumerate() {
        match *given {
            Given::Not => {
                return Err(error!(
                    ERROR_INVALID_KERNEL_ARGS,
                    "argument {index} of {:?} was not given",
                    kernel.name()
                ));
            }
            Given::Plain => {}
            Given::Local(size) => {
                // An element's alignment divides the size of its array.
                let alignment = (1usize << size.trailing_zeros()).min(LARGEST_ALIGNMENT);
                let start = shared
                    .checked_next_multiple_of(alignment)
                    .unwrap_or(usize::MAX);
                let (at, width) = (
                    signature.offsets[index] as usize,
                    signature.sizes[index] as usize,
                );
                bytes[at..at + width].copy_from_slice(&start.to_le_bytes()[..width]);
                shared = start.saturating_add(size);
            }
        }
    }
    entry.allow_shared(shared)?;
    if let Some(size) = properties.options.cluster {
        entry.allow_cluster(size)?;
    }

    // A kernel has no twin if it never looks at its offset.
    let twin = entry.with_offset.filter(|_| range.offset != [0; 3]);
    if twin.is_some() {
        for (place, offset) in bytes[end..].chunks_mut(4).zip(range.offset) {
            let offset = u32::try_from(offset)
                .map_err(|_| error!(ERROR_INVALID_VALUE, "a global offset must fit in 32 bits"))?;
            place.copy_from_slice(&offset.to_ne_bytes());
        }
    }
    // A twin takes up room while it waits, so it must leave most of the device to other queues.
    let grid = [0, 1, 2].map(|axis| range.global[axis] / block[axis]);
    let threads = block.iter().product::<usize>().max(limits.warp);
    let items = grid.into_iter().fold(threads, usize::saturating_mul);
    if twin.is_none() && shared == 0 && items <= limits.multiprocessors * PROMPT_ITEMS {
        let (program, slot) = (kernel.program.native.gpu()?, sink.slot());
        sink.offer_twin(&|| program.prompt_twin(slot, kernel.name(), entry.most_threads));
    }
    let shape = Shape {
        function: twin.unwrap_or(entry.plain),
        grid: grid.map(|groups| groups as u32),
        block: block.map(|size| size as u32),
        shared: shared as u32,
        options: properties.options,
    };
    let launch = driver::Launch {
        shape,
        arguments: &bytes,
        offsets: &signature.offsets[..count + usize::from(twin.is_some())],
    };
    images.around(sink, |sink| sink.launch(&launch))
}

/// Takes the arguments' word for the kernel's parameters.
fn signature_of(arguments: &dyn Arguments, limit: usize) -> Result<Signature> {
    let mut sizes = Vec::new();
    arguments.visit(&mut |index, argument| {
        ensure!(index < limit, ERROR_INVALID_KERNEL_ARGUMENT_INDEX);
        ensure!(
            size_of_argument(argument) <= limit,
            ERROR_INVALID_KERNEL_ARGUMENT_SIZE
        );
        sizes.resize(sizes.len().max(index + 1), 0);
        sizes[index] = size_of_argument(argument);
        Ok(())
    })?;
    ensure!(
        sizes.iter().sum::<usize>() <= limit,
        ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
        "the arguments have more than {limit} bytes"
    );
    Ok(Signature::new(sizes))
}
