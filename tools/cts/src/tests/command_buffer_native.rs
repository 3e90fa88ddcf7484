//! Native commands in command buffers.

use std::ffi::c_void;

use crate::prelude::*;
use crate::support::cuda::Cuda;
use crate::support::opencl;
use crate::support::recordings::*;

/// Puts a native command that sets the first two words of `data` to 77 between two launches.
fn check_between_launches(
    t: &Test,
    data: &impl AsArg,
    child: Option<CommandBuffer>,
    record: &dyn Fn(usize),
    read: impl Fn() -> Outcome<Vec<u32>>,
) -> Outcome {
    unsafe extern "C" fn call_back(work: *mut c_void) {
        // SAFETY: the test passes a closure that outlives the call.
        unsafe { (*work.cast::<&dyn Fn()>())() }
    }
    let (steps, buffer, queue) = (
        t.steps()?,
        t.command_buffer(BY_SYNC_POINTS)?,
        t.queue_with(OUT_OF_ORDER)?,
    );
    let mut work: &dyn Fn() = &|| {
        let target = child.as_ref().unwrap_or(&buffer);
        record(
            target
                .native_handle()
                .expect("a native command has a handle to record into"),
        );
    };
    let before = buffer
        .append()
        .launch(&steps[Step::Iota], WORDS, args![data, 1u32])?
        .point;
    let (mut native, work, raw_child) = (
        0,
        (&raw mut work).cast(),
        child.as_ref().map_or(null_mut(), CommandBuffer::raw),
    );
    supported(call!(
        t.ur,
        urCommandBufferAppendNativeCommandExp(
            buffer.raw(),
            Some(call_back),
            work,
            raw_child,
            1,
            &before,
            &mut native
        )
    ))?;
    drop(child);
    buffer
        .append()
        .after([native])
        .launch(&steps[Step::Scale], WORDS, args![data, 2u32])?;
    buffer.finalize()?;
    (0..2).try_for_each(|_| run_now(&queue, &buffer))?;

    let mut expected = iota(WORDS, 1);
    expected[..2].fill(77);
    Step::Scale.model(&mut expected, 0..WORDS, 2);
    assert_same(&read()?, &expected, "the data");
    Ok(())
}

/// `also` may add further nodes to the child's graph.
fn check_cuda(t: &Test, also: impl Fn(&Cuda, usize)) -> Outcome {
    let (cuda, data, mut context) = (t.cuda()?, t.zeroed(Kind::Device, WORDS)?, 0usize);
    cu!(cuda, cuCtxGetCurrent(&mut context));
    let record = |graph: usize| {
        // CUDA_MEMSET_NODE_PARAMS: the target, its pitch, a value of 4 bytes, then 2 of them in 1 row.
        let mut fill = [data.at(0).0, 8, 4 << 32 | 77, 2, 1];
        cu!(
            cuda,
            cuGraphAddMemsetNode(&mut 0usize, graph, 0, 0, &mut fill, context)
        );
        also(&cuda, graph);
    };
    check_between_launches(
        t,
        &data,
        Some(t.command_buffer(BY_SYNC_POINTS)?),
        &record,
        || data.words(),
    )
}

pub fn a_child_graph_runs_between_its_neighbours(t: &Test) -> Outcome {
    check_cuda(t, |_, _| {})
}

/// The driver cannot copy such a graph into another. The simulator has no such nodes, and is told to refuse.
pub fn so_does_a_child_graph_that_allocates_memory(t: &Once) -> Outcome {
    let ordinal: usize = returned(|out| call!(t.ur, urDeviceGetNativeHandle(t.device.raw(), out)))?;
    check_cuda(t, |cuda, graph| {
        if let Ok(simulator) = t.simulator() {
            return simulator.fail_call(Some(c"cuGraphAddChildGraphNode"), 1, 801);
        }
        // CUDA_MEM_ALLOC_NODE_PARAMS: pinned memory on a device, then at the end its size and address.
        let (mut allocation, mut node) = ([0usize; 15], 0usize);
        (allocation[0], allocation[1], allocation[13]) = (1, ordinal << 32 | 1, 4096);
        cu!(
            cuda,
            cuGraphAddMemAllocNode(&mut node, graph, 0, 0, &mut allocation)
        );
        cu!(
            cuda,
            cuGraphAddMemFreeNode(&mut 0usize, graph, &mut node, 1, allocation[14])
        );
    })
}

pub fn opencl_commands_run_between_their_neighbours(t: &Test) -> Outcome {
    type Find = unsafe extern "C" fn(usize, *const std::ffi::c_char) -> Option<FillBuffer>;
    type FillBuffer = unsafe extern "C" fn(
        usize,
        usize,
        usize,
        usize,
        *const u32,
        usize,
        usize,
        usize,
        u32,
        usize,
        usize,
        usize,
    ) -> i32;
    require!(
        t.backend == ur_backend_t::OPENCL,
        "it concerns the OpenCL back end"
    );
    let data = t.buffer(&[0; 4 * WORDS])?;
    let platform = returned(|out| call!(t.ur, urPlatformGetNativeHandle(t.platform.raw(), out)))?;
    let memory =
        returned(|out| call!(t.ur, urMemGetNativeHandle(data.raw(), t.device.raw(), out)))?;
    // SAFETY: the adapter has the loader open, and both functions have these types.
    let record = |buffer: usize| unsafe {
        let find: Find = opencl::function("clGetExtensionFunctionAddressForPlatform")
            .expect("every loader has it");
        let fill =
            find(platform, c"clCommandFillBufferKHR".as_ptr()).expect("the extension has it");
        assert_eq!(fill(buffer, 0, 0, memory, &77, 4, 0, 8, 0, 0, 0, 0), 0);
    };
    check_between_launches(t, &data, None, &record, || {
        Ok(to_words(&t.read_buffer(&data)?))
    })
}
