//! Releases at awkward times and in awkward places, teardown, unloading, `fork` and the leak report.

use std::any::Any;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use super::process::do_ordinary_work;
use crate::prelude::*;
use crate::support::heap::heap_bytes;
use crate::support::session::Session;
use crate::support::simulator::{Simulator, loaded_driver};
use crate::support::tasks::{on_host, when};

type Objects = Vec<Box<dyn Any + Send>>;

/// Queues work on two queues behind `first`, whose last command stores 4 in `result`. Gives every
/// object that is involved, and the last event.
fn queue_work(
    t: Test,
    first: impl FnOnce() + Send + 'static,
    result: Address,
) -> Outcome<(Objects, Event)> {
    t.host_gate()?;
    let (queue, other, program) = (t.queue()?, t.queue()?, t.build("basic")?);
    let (kernel, buffer) = (program.kernel(&kernel_name("scale"))?, t.buffer(&[0; 4])?);
    let part = buffer.sub_buffer(0, 4)?;
    // Leaves a cached block for the context's last release to free.
    drop(t.zeroed(Kind::Device, 4)?);
    on_host(queue.enqueue(), first)?;
    let event = queue.tracked().launch(&kernel, 1, args![part, 1u32])?;
    other
        .after([&event])
        .launch(&kernel, 1, args![part, 1u32])?;
    let last = other.tracked().read(&part, 0, 4, result)?;
    queue.flush().and(other.flush())?;
    macro_rules! boxed {
        ($($object:expr),*) => { vec![$(Box::new($object)),*] };
    }
    Ok((
        boxed![t, queue, other, program, kernel, buffer, part, event],
        last,
    ))
}

/// A word that outlives whatever writes to it.
fn new_result() -> Address {
    std::ptr::from_mut(Box::leak(Box::new(0u32))).into()
}

pub fn release_shuffled(process: &Process) -> Outcome {
    let (session, mut random) = (process.open()?, Random(process.options.seed));
    // Building a program takes OpenCL's CPU drivers long.
    let rounds = if session.devices[process.device].backend == ur_backend_t::OPENCL {
        2
    } else {
        20
    };
    for _ in 0..rounds {
        let (result, (open, opened)) = (new_result(), mpsc::channel::<()>());
        // The last release may wait for the work, so the hold also ends by itself.
        let hold = move || _ = opened.recv_timeout(Duration::from_millis(10));
        let (mut objects, last) = queue_work(session.test(process.device)?, hold, result)?;
        objects.push(Box::new(last));
        while !objects.is_empty() {
            drop(objects.swap_remove(random.below(objects.len())));
        }
        drop(open);
        eventually("the work ran", || watch(result) == 4);
    }
    session.close()
}

pub fn objects_may_go_in_any_order_with_work_in_flight(t: &Once) -> Outcome {
    t.child(release_shuffled).run().map(drop)
}

pub fn release_from_inside(process: &Process) -> Outcome {
    let session = process.open()?;
    for in_host_task in [true, false, true] {
        let (result, (hand_over, handed), (done, is_done)) =
            (new_result(), mpsc::channel::<Objects>(), mpsc::channel());
        let release = move || {
            drop(handed.recv());
            _ = done.send(());
        };
        let t = session.test(process.device)?;
        let objects = if in_host_task {
            queue_work(t, release, result)?.0
        } else {
            let (objects, last) = queue_work(t, || {}, result)?;
            when(&last, ur_execution_info_t::COMPLETE, release)?;
            objects
        };
        hand_over.send(objects).expect("the task waits for them");
        is_done.recv_timeout(PATIENCE)?;
        eventually("the work ran", || watch(result) == 4);
    }
    session.close()
}

/// The host task has commands queued behind it, which its releases must not wait for.
pub fn the_last_releases_may_come_from_a_host_task_or_a_callback(t: &Once) -> Outcome {
    t.child(release_from_inside).run().map(drop)
}

/// The driver, the launches' data, and what it must come to hold.
static AT_EXIT: Mutex<Option<(Simulator, Address, Vec<u32>)>> = Mutex::new(None);

extern "C" fn look_at_the_driver() {
    if let Some((simulator, data, expected)) = AT_EXIT.lock().ok().and_then(|mut it| it.take()) {
        let calls = simulator.calls(None);
        // The simulator starts work by itself after a while.
        eventually("the launches ran", || to_words(&peek(data, 16)) == expected);
        assert_eq!(
            simulator.calls(None),
            calls,
            "the driver was called after exit began"
        );
        println!("all ran");
    }
}

pub fn exit_in_a_run(process: &Process) -> Outcome {
    // SAFETY: the handler is a function of this program.
    let register = || assert_eq!(unsafe { libc::atexit(look_at_the_driver) }, 0);
    // Registered first, it runs last, where a real driver would have shut down.
    register();
    let session = Box::leak(Box::new(process.open()?));
    let t = Box::leak(Box::new(session.test(process.device)?));
    let (queue, mut chain) = (t.queue()?, t.chain(Kind::Host)?);
    chain.run(&queue, 300)?;
    if std::env::var("HANDLER")? == "last" {
        // A tool that hooks the driver may register its own only now.
        register();
    }
    *AT_EXIT.lock()? = t
        .simulator()
        .ok()
        .map(|simulator| (simulator, chain.data.at(0), chain.expected.clone()));
    std::mem::forget((queue, chain));
    Ok(())
}

pub fn held_launches_reach_the_driver_before_it_shuts_down(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    let expected = if t.simulator().is_ok() {
        "all ran\n"
    } else {
        ""
    };
    for handler in ["first", "last"] {
        let child = t.child(exit_in_a_run).env("HANDLER", handler);
        assert_eq!(child.run()?.stdout, expected, "{handler}");
    }
    Ok(())
}

fn entries_of(folder: &str) -> Outcome<usize> {
    Ok(std::fs::read_dir(folder)?.count())
}

pub fn start_and_stop_a_thousand_times(process: &Process) -> Outcome {
    let mut session = process.open()?;
    let is_simulated = Simulator::behind(session.devices[process.device].backend).is_some();
    let mut warm = (0, 0);
    for round in 0..1000 {
        // A real driver takes a large part of a second to make a context.
        if round % 500 == 0 {
            session.test(process.device)?.run(do_ordinary_work)?;
        } else if is_simulated {
            assert_eq!(
                session
                    .test(process.device)?
                    .zeroed(Kind::Device, 1)?
                    .words()?,
                [0]
            );
        }
        let ur = session.ur;
        session.close()?;
        let now = (entries_of("/proc/self/fd")?, heap_bytes());
        match round {
            500 => warm = now,
            999 => assert!(
                now.0 <= warm.0 && now.1 < warm.1 + 64 * 499,
                "files and heap bytes: {warm:?}, then {now:?}"
            ),
            _ => {}
        }
        session = Session::start(process.options, ur)?;
    }
    session.close()?;
    eventually("our threads ended", || {
        super::helper_threads::helpers().is_empty()
    });
    Ok(())
}

pub fn a_thousand_teardowns_leave_nothing(t: &Once) -> Outcome {
    require!(
        !t.through_loader(),
        "the loader decides what happens after its teardown"
    );
    t.child(start_and_stop_a_thousand_times).run().map(drop)
}

pub fn unload_while_busy(process: &Process) -> Outcome {
    let (session, result) = (process.open()?, new_result());
    let (open, opened) = mpsc::channel::<()>();
    let (objects, last) = queue_work(
        session.test(process.device)?,
        move || _ = opened.recv(),
        result,
    )?;
    std::mem::forget((objects, last, session));
    let path = std::ffi::CString::new(process.options.library.as_os_str().as_encoded_bytes())?;
    // SAFETY: this gives up its own reference and the session's, which is never used again.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        assert_eq!([libc::dlclose(library), libc::dlclose(library)], [0, 0]);
    }
    drop(open);
    eventually("the work ran", || watch(result) == 4);
    process.open()?.test(process.device)?.run(do_ordinary_work)
}

pub fn the_library_may_be_unloaded_with_work_in_flight_and_loaded_again(t: &Once) -> Outcome {
    require!(
        !t.through_loader(),
        "a loader does its own unloading, at teardown"
    );
    t.child(unload_while_busy).run().map(drop)
}

pub fn fork_while_busy(process: &Process) -> Outcome {
    let (session, result) = (process.open()?, new_result());
    let (open, opened) = mpsc::channel::<()>();
    let t = session.test(process.device)?;
    let (adapter, backend) = (t.adapter.clone(), t.backend);
    let (objects, last) = queue_work(t, move || _ = opened.recv(), result)?;
    // SAFETY: the child only releases and exits, as a program's would.
    let child = unsafe { libc::fork() };
    if child == 0 {
        refused!(last.wait(), ERROR_ADAPTER_SPECIFIC);
        assert!(adapter.last_error().0.contains("fork"));
        let ur = session.ur;
        drop((objects, last, adapter, session));
        assert_eq!((ur.take_failed_release(), ur.tear_down()), (None, Ok(())));
        if loaded_driver(backend).is_some() {
            std::process::exit(0);
        }
        // The exit handlers of OpenCL's CPU drivers wait for their own threads.
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(0) };
    }
    let mut status = -1;
    // SAFETY: writes one integer.
    eventually(
        "the child ended",
        || unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } == child,
    );
    assert_eq!(status, 0);
    drop(open);
    last.wait()?;
    assert_eq!(watch(result), 4);
    drop((objects, last, adapter));
    session.close()
}

pub fn a_forked_child_may_release_and_exit(t: &Once) -> Outcome {
    // NVIDIA's checker does not survive the exit of a forked copy of itself.
    t.child(fork_while_busy).unwatched().run().map(drop)
}

pub fn leak_two_buffers(process: &Process) -> Outcome {
    let session = process.open()?;
    let t = session.test(process.device)?;
    t.run(do_ordinary_work)?;
    std::mem::forget([t.buffer(&[0; 4])?, t.buffer(&[0; 4])?]);
    Ok(())
}

pub fn one_setting_lists_what_is_alive_at_teardown(t: &Once) -> Outcome {
    let last_line = |child: crate::harness::child::Child, setting| {
        let stderr = child.env("UR_RS_LEAKS", setting).run()?.stderr;
        Outcome::Ok(stderr.lines().last().unwrap_or_default().to_owned())
    };
    let listed = last_line(t.child(leak_two_buffers), " On ")?;
    let (ur, native) = listed.split_once("; ").unwrap_or_default();
    assert_eq!(ur, "ur-rs: alive at teardown: UR objects: 1 Context, 2 Mem");
    assert!(
        native.starts_with("native objects: ") && native.contains(" Mem"),
        "{native}"
    );
    assert_eq!(last_line(t.child(leak_two_buffers), "0")?, "");
    assert_eq!(
        last_line(t.child(do_ordinary_work), "1")?,
        "ur-rs: alive at teardown: UR objects: none; native objects: none"
    );
    Ok(())
}

pub fn mix_back_ends(t: &InChild) -> Outcome {
    let mut others = Vec::new();
    for adapter in
        t.ur.adapters()?
            .iter()
            .filter(|adapter| **adapter != t.adapter)
    {
        for platform in adapter.platforms()? {
            others.extend(platform.devices()?);
        }
    }
    require!(!others.is_empty(), "no other back end has a device");
    let mut other = t.on(&others[0], others[0].context()?)?;
    (other.backend, other.platform) = (
        ur_backend_t::CUDA,
        Platform::from_raw(t.ur, others[0].info(ur_device_info_t::PLATFORM)?),
    );
    refuse_handles_of(t, &other).and(refuse_handles_of(&other, t))
}

fn refuse_handles_of(t: &Test, other: &Test) -> Outcome {
    let (device, queue, foreign) = (&other.device, t.queue()?, other.queue()?);
    let (buffer, event) = (other.context.buffer(4)?, foreign.tracked().marker()?);
    refused!(t.context.queue(device, IN_ORDER), ERROR_INVALID_DEVICE);
    refused!(t.context.device_alloc(device, 4), ERROR_INVALID_DEVICE);
    refused!(
        Context::new(t.ur, &[&t.device, device]),
        ERROR_INVALID_DEVICE
    );
    refused!(
        queue.enqueue().fill_buffer(&buffer, &[0], 0, 4),
        ERROR_INVALID_MEM_OBJECT
    );
    refused!(
        queue.after([&event]).marker(),
        ERROR_INVALID_EVENT_WAIT_LIST
    );
    let kernel = t.kernel("iota")?;
    refused!(
        kernel
            .group_on(device)
            .info::<usize>(ur_kernel_group_info_t::WORK_GROUP_SIZE),
        ERROR_INVALID_DEVICE
    );
    refused!(
        t.program()?.on(device).text(ur_program_build_info_t::LOG),
        ERROR_INVALID_DEVICE
    );
    refused!(
        queue.enqueue().launch(&kernel, 1, args![buffer, 0u32]),
        ERROR_INVALID_CONTEXT | ERROR_INVALID_MEM_OBJECT
    );
    refused!(
        foreign.enqueue().launch(&kernel, 1, args![buffer, 0u32]),
        ERROR_INVALID_KERNEL
    );
    Ok(queue.finish().and(foreign.finish())?)
}

/// The simulated driver, which is staged beside the kernels, is the second back end.
pub fn handles_of_another_back_end_are_refused(t: &Once) -> Outcome {
    let simulator = t.options.kernels.with_file_name("drivers/sim/lib");
    require!(
        t.backend == ur_backend_t::OPENCL && !t.through_loader() && simulator.exists(),
        "it needs OpenCL, linked directly, in a run that also has the simulated driver"
    );
    t.child(mix_back_ends).searching(simulator).run().map(drop)
}
