//! Native handles, out and back in.

use crate::prelude::*;
use crate::support::opencl;

/// A stream as a queue.
pub(super) fn import_stream(t: &Test, stream: usize, owned: bool) -> Outcome<Queue> {
    let properties = descriptor!(ur_queue_native_properties_t, QUEUE_NATIVE_PROPERTIES, isNativeHandleOwned: owned);
    let (context, device) = (t.context.raw(), t.device.raw());
    supported(Queue::create(t.ur, |out| {
        call!(
            t.ur,
            urQueueCreateWithNativeHandle(stream, context, device, &properties, out)
        )
    }))
}

pub(super) fn stream_of(queue: &Queue) -> Outcome<usize> {
    supported(returned(|out| {
        call!(
            queue.library(),
            urQueueGetNativeHandle(queue.raw(), null_mut(), out)
        )
    }))
}

fn import_event(t: &Test, native: usize, owned: bool) -> Outcome<Event> {
    let properties = descriptor!(ur_event_native_properties_t, EVENT_NATIVE_PROPERTIES, isNativeHandleOwned: owned);
    supported(Event::create(t.ur, |out| {
        call!(
            t.ur,
            urEventCreateWithNativeHandle(native, t.context.raw(), &properties, out)
        )
    }))
}

pub(super) fn import_buffer(t: &Test, native: usize, owned: bool) -> Outcome<Buffer> {
    let properties =
        descriptor!(ur_mem_native_properties_t, MEM_NATIVE_PROPERTIES, isNativeHandleOwned: owned);
    supported(Buffer::create(t.ur, |out| {
        call!(
            t.ur,
            urMemBufferCreateWithNativeHandle(native, t.context.raw(), &properties, out)
        )
    }))
}

pub fn a_platform_round_trips_or_has_none(t: &Once) -> Outcome {
    let native = returned(|out| call!(t.ur, urPlatformGetNativeHandle(t.platform.raw(), out)));
    refused!(native, SUCCESS | ERROR_UNSUPPORTED_FEATURE);
    if let Ok(native) = native {
        let again = Platform::create(t.ur, |out| {
            call!(
                t.ur,
                urPlatformCreateWithNativeHandle(native, t.adapter.raw(), null(), out)
            )
        })?;
        assert_eq!(
            again.text(ur_platform_info_t::NAME)?,
            t.platform.text(ur_platform_info_t::NAME)?
        );
    }
    Ok(())
}

pub fn a_device_round_trips(t: &Test) -> Outcome {
    let native = supported(returned(|out| {
        call!(t.ur, urDeviceGetNativeHandle(t.device.raw(), out))
    }))?;
    let again = Device::create(t.ur, |out| {
        call!(
            t.ur,
            urDeviceCreateWithNativeHandle(native, t.adapter.raw(), null(), out)
        )
    })?;
    assert_eq!(again, t.device);
    Ok(())
}

pub fn a_context_round_trips(t: &Test) -> Outcome {
    let native_of = |context: &Context| {
        supported(returned(|out| {
            call!(t.ur, urContextGetNativeHandle(context.raw(), out))
        }))
    };
    let (native, adapter, device) = (native_of(&t.context)?, t.adapter.raw(), t.device.raw());
    let borrowed = descriptor!(ur_context_native_properties_t, CONTEXT_NATIVE_PROPERTIES);
    let again = Context::create(t.ur, |out| {
        call!(
            t.ur,
            urContextCreateWithNativeHandle(native, adapter, 1, &device, &borrowed, out)
        )
    });
    let again = t.within(supported(again)?)?;
    assert_eq!(native_of(&again.context)?, native);
    assert_eq!(again.memory(Kind::Device, &[3; 8])?.bytes()?, [3; 8]);
    drop(again);
    assert_eq!(t.memory(Kind::Device, &[4; 8])?.bytes()?, [4; 8]);
    Ok(())
}

pub fn a_queue_round_trips_and_shares_its_order(t: &Test) -> Outcome {
    let (mut chain, queue) = (t.chain(Kind::Device)?, t.queue()?);
    let again = import_stream(t, stream_of(&queue)?, false)?;
    assert_eq!(stream_of(&again)?, stream_of(&queue)?);
    for _ in 0..4 {
        chain.run(&queue, 20)?;
        chain.run(&again, 20)?;
    }
    again.release()?;
    chain.step(queue.tracked())?.wait()?;
    chain.check()
}

pub fn an_event_round_trips(t: &Test) -> Outcome {
    let (mut chain, queue, mut gate) = (t.chain(Kind::Device)?, t.queue()?, t.gate()?);
    gate.hold(&queue)?;
    chain.run(&queue, 40)?;
    let event = chain.step(queue.tracked())?;
    let again = import_event(
        t,
        supported(returned(|out| {
            call!(t.ur, urEventGetNativeHandle(event.raw(), out))
        }))?,
        false,
    )?;
    assert_eq!(
        again.info::<ur_context_handle_t>(ur_event_info_t::CONTEXT)?,
        t.context.raw()
    );
    gate.holds_back([&again])?;
    again.wait()?;
    chain.check()?;
    again.release()?;
    Ok(event.wait()?)
}

pub fn a_buffer_round_trips(t: &Test) -> Outcome {
    let buffer = t.buffer(&noise(1, 64))?;
    let native = supported(returned(|out| {
        call!(
            t.ur,
            urMemGetNativeHandle(buffer.raw(), t.device.raw(), out)
        )
    }))?;
    let (again, mut seen) = (import_buffer(t, native, false)?, [0; 64]);
    let queue = t.queue()?;
    queue.blocking().read(&again, 0, 64, &mut seen[..])?;
    assert_same(&seen, &noise(1, 64), "through the second handle");
    queue.tracked().fill_buffer(&again, &[2], 0, 64)?.wait()?;
    again.release()?;
    assert_eq!(t.read_buffer(&buffer)?, [2; 64]);
    Ok(())
}

#[track_caller]
fn assert_is_iota(t: &Test, kernel: &Kernel) -> Outcome {
    let data = t.zeroed(Kind::Device, 4)?;
    t.queue()?
        .tracked()
        .launch(kernel, 4, args![data, 1u32])?
        .wait()?;
    assert_eq!(data.words()?, iota(4, 1));
    Ok(())
}

pub fn a_program_round_trips(t: &Test) -> Outcome {
    let program = t.program()?;
    let native = supported(returned(|out| {
        call!(t.ur, urProgramGetNativeHandle(program.raw(), out))
    }))?;
    let again = Program::create(t.ur, |out| {
        call!(
            t.ur,
            urProgramCreateWithNativeHandle(native, t.context.raw(), null(), out)
        )
    });
    assert_is_iota(t, &supported(again)?.kernel(&kernel_name("iota"))?)?;
    assert_is_iota(t, &t.kernel("iota")?)
}

pub fn a_kernel_round_trips(t: &Test) -> Outcome {
    let (kernel, context, program) = (t.kernel("iota")?, t.context.raw(), t.program()?.raw());
    let native = supported(returned(|out| {
        call!(t.ur, urKernelGetNativeHandle(kernel.raw(), out))
    }))?;
    let again = Kernel::create(t.ur, |out| {
        call!(
            t.ur,
            urKernelCreateWithNativeHandle(native, context, program, null(), out)
        )
    });
    assert_is_iota(t, &supported(again)?)?;
    assert_is_iota(t, &kernel)
}

pub fn each_imported_event_in_a_wait_list_is_waited_for(t: &Test) -> Outcome {
    let (cuda, mut chain, sources) = (
        t.cuda()?,
        t.chain(Kind::Device)?,
        [t.queue()?, t.queue()?, t.queue()?],
    );
    for (late, queue) in (0..3).flat_map(|late| [(late, IN_ORDER), (late, OUT_OF_ORDER)]) {
        let (queue, mut gate, mut events) = (t.queue_with(queue)?, t.gate()?, Vec::new());
        gate.hold(&sources[late])?;
        for source in &sources {
            let mut native = 0usize;
            cu!(cuda, cuEventCreate(&mut native, 0usize));
            cu!(cuda, cuEventRecord(native, stream_of(source)?));
            events.push(import_event(t, native, true)?);
        }
        let event = chain.step(queue.after(&events).tracked())?;
        gate.holds_back([&event])?;
        event.wait()?;
    }
    chain.check()
}

pub fn a_buffer_over_native_memory_leaves_its_results_there(t: &Test) -> Outcome {
    let (cuda, mut native, mut words) = (t.cuda()?, 0usize, [1u32, 2, 3, 4]);
    cu!(cuda, cuMemAlloc_v2(&mut native, 16usize));
    let queue = t.queue()?;
    queue.blocking().copy(Address(native), &words[..], 16)?;
    let buffer = import_buffer(t, native, false)?;
    assert_eq!(buffer.info::<usize>(ur_mem_info_t::SIZE)?, 16);
    queue
        .tracked()
        .launch(&t.kernel("scale")?, 4, args![buffer, 0u32])?
        .wait()?;
    buffer.release()?;
    cu!(cuda, cuMemcpyDtoH_v2(&mut words, native, 16usize));
    cu!(cuda, cuMemFree_v2(native));
    assert_eq!(words, [3, 6, 9, 12]);
    Ok(())
}

pub fn only_an_owned_handle_is_destroyed(t: &Once) -> Outcome {
    let (simulator, cuda) = (t.simulator()?, t.cuda()?);
    let live = || [c"stream", c"event", c"allocation"].map(|kind| simulator.live(kind));
    for owned in [false, true] {
        let (stream, mut event, mut memory) = (cuda.stream(), 0usize, 0usize);
        cu!(cuda, cuEventCreate(&mut event, 0usize));
        cu!(cuda, cuMemAlloc_v2(&mut memory, 64usize));
        let before = live();
        drop((
            import_stream(t, stream, owned)?,
            import_event(t, event, owned)?,
            import_buffer(t, memory, owned)?,
        ));
        assert_eq!(
            live(),
            before.map(|count| count - u64::from(owned)),
            "owned: {owned}"
        );
        if !owned {
            cu!(cuda, cuStreamDestroy_v2(stream));
            cu!(cuda, cuEventDestroy_v2(event));
            cu!(cuda, cuMemFree_v2(memory));
        }
    }
    Ok(())
}

pub fn a_null_event_imports_as_a_complete_one(t: &Once) -> Outcome {
    let event = import_event(t, 0, false)?;
    assert!(event.is_complete()?);
    Ok(t.queue()?.after([&event]).tracked().marker()?.wait()?)
}

pub fn the_wait_for_a_cancelled_opencl_command_fails_after_a_query_too(t: &Once) -> Outcome {
    type Create = unsafe extern "C" fn(usize, usize) -> usize;
    type Signal = unsafe extern "C" fn(usize, i32) -> i32;
    require!(
        t.backend == ur_backend_t::OPENCL,
        "it concerns the OpenCL back end"
    );
    // SAFETY: the adapter has loaded the library already, and the functions have these types.
    let (create, signal): (Create, Signal) = unsafe {
        (
            opencl::function("clCreateUserEvent")?,
            opencl::function("clSetUserEventStatus")?,
        )
    };
    let t = t.within(Context::new(t.ur, &[&t.device])?)?;
    let context = returned(|out| call!(t.ur, urContextGetNativeHandle(t.context.raw(), out)))?;
    // SAFETY: the context is alive.
    let native = unsafe { create(context, 0) };
    let owned = descriptor!(ur_event_native_properties_t, EVENT_NATIVE_PROPERTIES, isNativeHandleOwned: true);
    let gate = Event::create(t.ur, |out| {
        call!(
            t.ur,
            urEventCreateWithNativeHandle(native, t.context.raw(), &owned, out)
        )
    })?;
    let (queue, buffer) = (t.queue()?, t.context.buffer(4)?);
    let fill = queue
        .after([&gate])
        .tracked()
        .fill_buffer(&buffer, &[1], 0, 4)?;
    // SAFETY: `gate` keeps the event alive.
    assert_eq!(unsafe { signal(native, -5) }, 0);
    for _ in 0..2 {
        assert!(fill.wait().is_err());
        fill.is_complete()?;
    }
    Ok(())
}
