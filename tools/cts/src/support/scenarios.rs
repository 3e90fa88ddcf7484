//! Short uses of each part of the API, which check their own results. The fault sweep and the stress
//! share them, so each returns the first error that it meets and then leaves nothing behind.

use std::sync::mpsc;

use super::bindless::{self, on_device};
use super::images::{Addressing, Filter, Order, Picture, Type, sampler_desc};
use super::recordings::{UPDATABLE, WORDS, after_steps, run_now};
use super::tasks::{on_host, when};
use crate::prelude::*;

pub struct Scene<'a> {
    pub t: &'a Test,
    /// In order. Other threads may be using it.
    pub queue: &'a Queue,
    pub random: Random,
}

pub type Scenario = fn(&mut Scene) -> Outcome;

macro_rules! named {
    ($($scenario:ident),*) => { &[$((stringify!($scenario), $scenario)),*] };
}

pub const SCENARIOS: &[(&str, Scenario)] = named!(
    launches,
    graph_of_events,
    small_copies,
    few_words,
    large_copies,
    buffers,
    host_work,
    timing,
    ordered_memory,
    command_buffer,
    image,
    native_queue,
    two_devices,
    program
);

/// Only for the sweep: after an error, these leave their context to free what they made.
pub const SWEPT_ONLY: &[(&str, Scenario)] = named!(capture, link, bindless_image);

fn launches(Scene { t, queue, .. }: &mut Scene) -> Outcome {
    let mut chain = t.chain(Kind::Device)?;
    for _ in 0..4 {
        chain.run(queue, 20)?;
        chain.step(queue.tracked())?.wait()?;
    }
    chain.check()
}

fn graph_of_events(Scene { t, queue, .. }: &mut Scene) -> Outcome {
    let (spread, mut chains) = (
        t.queue_with(OUT_OF_ORDER)?,
        [t.chain(Kind::Device)?, t.chain(Kind::Host)?],
    );
    let firsts = [
        chains[0].step(spread.tracked())?,
        chains[1].step(queue.tracked())?,
    ];
    for (chain, first) in chains.iter_mut().zip(&firsts) {
        chain.step(spread.after([first]))?;
    }
    spread.enqueue().barrier()?;
    chains
        .iter_mut()
        .try_for_each(|chain| chain.step(spread.enqueue()))?;
    let all = spread.tracked().marker()?;
    chains[0].step(queue.after([&all]))?;
    queue.finish().and(spread.finish())?;
    chains.iter().try_for_each(Chain::check)
}

fn round_trip(Scene { t, queue, random }: &mut Scene, kind: Kind, size: usize) -> Outcome {
    let data = noise(random.below(1000), size);
    let (there, back) = (
        t.memory(kind, &[0])?,
        t.memory(Kind::Plain, &vec![0; size])?,
    );
    let far = t.allocate(kind, size, null())?;
    queue.enqueue().copy(&far, &data[..], size)?;
    queue.enqueue().fill(far.address() + 1, &[7, 8, 9], 48)?;
    queue.enqueue().copy(&there, far.address() + 2, 1)?;
    queue.blocking().copy(&back, &far, size)?;
    assert_same(
        &back.bytes()?,
        &patched(&data, 1, &repeated(&[7, 8, 9], 48)),
        kind,
    );
    assert_eq!(there.bytes()?, [8]);
    Ok(())
}

fn small_copies(scene: &mut Scene) -> Outcome {
    USM_KINDS.into_iter().try_for_each(|kind| {
        let size = 64 << scene.random.below(8);
        round_trip(scene, kind, size)
    })
}

fn few_words(Scene { t, queue, random }: &mut Scene) -> Outcome {
    // An adapter may move these with a kernel of its own, once the device has loaded some.
    t.kernel("add")?;
    let size = 4 + 4 * random.below(64);
    let (data, mut back) = (noise(random.below(100), size), vec![0; size]);
    let memory = t.allocate(Kind::Device, size, null())?;
    queue.finish()?;
    queue.blocking().copy(&memory, &data[..], size)?;
    queue.blocking().copy(&mut back[..], &memory, size)?;
    assert_same(&back, &data, size);
    Ok(())
}

fn large_copies(scene: &mut Scene) -> Outcome {
    let size = MIB / 2 + scene.random.below(MIB / 4);
    round_trip(scene, Kind::Device, size)
}

fn buffers(Scene { t, queue, random }: &mut Scene) -> Outcome {
    let (k, scale) = (random.word(), t.kernel("scale")?);
    let (first, second) = (t.buffer(&[0; 4 * WORDS])?, t.context.buffer(4 * WORDS)?);
    queue.enqueue().launch(&scale, WORDS, args![first, k])?;
    queue
        .enqueue()
        .copy_buffer((&second, 0), (&first, 0), 4 * WORDS)?;
    drop(first);
    let flags = ur_map_flags_t::READ | ur_map_flags_t::WRITE;
    let (mapped, ()) = queue.blocking().map(&second, flags, 0, 4 * WORDS)?;
    assert_eq!(to_words(&peek(mapped, 4 * WORDS)), [k; WORDS]);
    poke(mapped, &[0; 4]);
    queue.tracked().unmap(&second, mapped)?.wait()?;
    assert_eq!(to_words(&t.read_buffer(&second)?)[..2], [0, k]);
    Ok(())
}

fn host_work(Scene { t, queue, .. }: &mut Scene) -> Outcome {
    t.require(ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP)?;
    let (other, mut chain) = (t.queue()?, t.chain(Kind::Host)?);
    chain.run(queue, 3)?;
    let (start, (sender, called)) = (chain.data.at(0), mpsc::channel());
    chain.expected[0] = 5;
    on_host(queue.enqueue(), move || poke(start, &to_bytes(&[5])))?;
    let after = chain.step(queue.tracked())?;
    chain.step(other.after([&after]))?;
    let last = chain.step(other.tracked())?;
    when(&last, ur_execution_info_t::COMPLETE, move || {
        _ = sender.send(peek(start, 16))
    })?;
    let seen = called.recv_timeout(PATIENCE)?;
    queue.finish().and(other.finish())?;
    assert_eq!(to_words(&seen), chain.expected);
    Ok(())
}

fn timing(Scene { t, .. }: &mut Scene) -> Outcome {
    let (queue, mut chain) = (t.queue_with(PROFILING)?, t.chain(Kind::Device)?);
    let launch = chain.step(queue.tracked())?;
    queue.finish()?;
    // The marker has no work of its own, and its queue is known to be idle.
    for event in [launch, queue.tracked().marker()?] {
        let time = |name| event.profiling().info::<u64>(name);
        assert!(
            time(ur_profiling_info_t::COMMAND_START)? <= time(ur_profiling_info_t::COMMAND_END)?
        );
    }
    chain.check()
}

fn ordered_memory(Scene { t, queue, random }: &mut Scene) -> Outcome {
    t.require(ur_device_info_t::ASYNC_USM_ALLOCATIONS_SUPPORT_EXP)?;
    let (result, byte) = (t.zeroed(Kind::Host, 4)?, random.word() as u8);
    let size = 16 << random.below(12);
    let scratch = Usm::create(&t.context, size, |out| {
        call!(
            t.ur,
            urEnqueueUSMDeviceAllocExp(
                queue.raw(),
                null_mut(),
                size,
                null(),
                0,
                null(),
                out,
                null_mut()
            )
        )
    })?;
    queue.enqueue().fill(&scratch, &[byte], 16)?;
    queue.enqueue().copy(&result, &scratch, 16)?;
    enqueue!(
        queue.enqueue(),
        urEnqueueUSMFreeExp(null_mut(), scratch.ptr())
    )?;
    scratch.into_address();
    queue.finish()?;
    assert_eq!(result.bytes()?, [byte; 16]);
    Ok(())
}

fn command_buffer(Scene { t, queue, .. }: &mut Scene) -> Outcome {
    let (data, steps) = (t.zeroed(Kind::Device, WORDS)?, t.steps()?);
    let (buffer, script) = (
        t.command_buffer(UPDATABLE)?,
        [(Step::Scale, 5), (Step::Stir, 9)],
    );
    buffer.append().fill(&data, &[0; 4], 4 * WORDS)?;
    for (step, k) in script {
        buffer
            .append()
            .launch(&steps[step], WORDS, args![data, k])?;
    }
    buffer.finalize()?;
    run_now(queue, &buffer)?;
    queue.enqueue().run(&buffer)?;
    drop(buffer);
    queue.finish()?;
    assert_eq!(data.words()?, after_steps(script));
    Ok(())
}

fn image(Scene { t, random, .. }: &mut Scene) -> Outcome {
    let picture = Picture::flat(8, 4, Order::RGBA, Type::UNSIGNED_INT8);
    let pixels = noise(random.below(1000), picture.bytes());
    assert_eq!(
        t.read_picture(picture, &t.picture(picture, &pixels)?)?,
        pixels
    );
    Ok(())
}

fn native_queue(Scene { t, .. }: &mut Scene) -> Outcome {
    let (queue, mut chain) = (t.queue()?, t.chain(Kind::Device)?);
    chain.run(&queue, 3)?;
    returned(|out| call!(t.ur, urQueueGetNativeHandle(queue.raw(), null_mut(), out)))?;
    chain.run(&queue, 3)?;
    drop(t.buffer(&[0; 4])?);
    queue.finish()?;
    chain.check()
}

fn two_devices(Scene { t, .. }: &mut Scene) -> Outcome {
    let [here, there] = t.pair()?;
    let (buffer, queue) = (here.buffer(&[1; 8])?, there.queue()?);
    queue.tracked().fill_buffer(&buffer, &[2], 4, 4)?.wait()?;
    assert_eq!(here.read_buffer(&buffer)?, [1, 1, 1, 1, 2, 2, 2, 2]);
    Ok(())
}

/// The program goes while its kernel is queued.
fn program(Scene { t, queue, random }: &mut Scene) -> Outcome {
    t.require_gpu_back_end()?;
    let (data, k) = (t.zeroed(Kind::Device, 4)?, random.word() / 2);
    let kernel = t.build("basic")?.kernel(&kernel_name("iota"))?;
    queue.enqueue().launch(&kernel, 4, args![data, k])?;
    drop(kernel);
    queue.finish()?;
    assert_eq!(data.words()?, iota(4, k));
    Ok(())
}

fn capture(Scene { t, queue, .. }: &mut Scene) -> Outcome {
    t.require_capture()?;
    let (captured, mut chain) = (t.queue()?, t.chain(Kind::Device)?);
    captured.begin_capture()?;
    chain.run(&captured, 3)?;
    let executable = captured.end_capture()?.instantiate()?;
    queue.tracked().run_graph(&executable)?.wait()?;
    chain.check()
}

fn link(Scene { t, queue, .. }: &mut Scene) -> Outcome {
    require!(
        t.backend == ur_backend_t::CUDA,
        "only CUDA links in its driver"
    );
    let (object, data) = (
        t.load_basic(&t.native_image("basic")?)?,
        t.zeroed(Kind::Device, 4)?,
    );
    object.compile(&t.context, c"")?;
    let kernel = t
        .context
        .link(None, &[&object])?
        .kernel(&kernel_name("iota"))?;
    queue
        .tracked()
        .launch(&kernel, 4, args![data, 3u32])?
        .wait()?;
    assert_eq!(data.words()?, iota(4, 3));
    Ok(())
}

fn bindless_image(Scene { t, random, .. }: &mut Scene) -> Outcome {
    let picture = Picture::flat(8, 4, Order::RGBA, Type::UNSIGNED_INT8);
    let (format, desc) = (picture.format(), picture.desc());
    let pixels = noise(random.below(1000), picture.bytes());
    let memory = bindless::allocate(t, picture, 0)?;
    bindless::upload(t, memory, picture, &pixels)?;
    let sampler = sampler_desc(false, Addressing::CLAMP_TO_EDGE, Filter::NEAREST);
    let image = returned(|out| {
        on_device!(
            t,
            urBindlessImagesSampledImageCreateExp(memory, &format, &desc, &sampler, out)
        )
    })?;
    assert_eq!(bindless::download(t, memory, picture)?, pixels);
    on_device!(t, urBindlessImagesSampledImageHandleDestroyExp(image))?;
    Ok(on_device!(t, urBindlessImagesImageFreeExp(memory))?)
}
