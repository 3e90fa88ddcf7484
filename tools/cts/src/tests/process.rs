//! Start-up with missing or unfit drivers, and exit.

use std::sync::Mutex;

use crate::harness::child::Child;
use crate::prelude::*;
use crate::support::session::{Session, backend_name};
use crate::support::simulator::{Simulator, loaded_driver};

/// Prints each adapter's back end and its number of devices.
pub fn list_adapters(process: &Process) -> Outcome {
    let session = process.open()?;
    for adapter in &session.adapters {
        let counts = adapter
            .platforms()?
            .into_iter()
            .map(|platform| Ok(platform.devices()?.len()));
        println!(
            "{}={}",
            backend_name(adapter.backend()?),
            counts.sum::<Result<usize>>()?
        );
    }
    session.close()
}

#[track_caller]
fn assert_absent_in_silence(t: &Test, child: Child) -> Outcome {
    let printed = child.run()?;
    assert!(
        !printed.stdout.contains(t.backend_name()),
        "{}",
        printed.stdout
    );
    assert_eq!(printed.stderr, "");
    Ok(())
}

fn assert_absent_behind(t: &Test, folder: &Scratch) -> Outcome {
    // NVIDIA's checker would load the real driver.
    let child = t.child(list_adapters).unwatched();
    assert_absent_in_silence(t, child.searching(&folder.0))
}

fn driver_files(t: &Test) -> &'static [&'static str] {
    match t.backend {
        ur_backend_t::CUDA => &["libcuda.so.1"],
        ur_backend_t::HIP => &["libamdhip64.so.7", "libamdhip64.so.6"],
        _ => &["libOpenCL.so.1", "libOpenCL.so"],
    }
}

/// An installed driver cannot be hidden, but a file that fails to load can stand before it.
pub fn without_a_driver_there_is_no_adapter(t: &Once) -> Outcome {
    let folder = Scratch::new()?;
    driver_files(t)
        .iter()
        .try_for_each(|name| std::fs::write(folder.0.join(name), ""))?;
    assert_absent_behind(t, &folder)
}

pub fn a_library_without_the_drivers_functions_is_no_driver(t: &Once) -> Outcome {
    let (folder, maps) = (Scratch::new()?, std::fs::read_to_string("/proc/self/maps")?);
    let unrelated = maps
        .lines()
        .filter_map(|line| line.get(line.find('/')?..))
        .find(|path| path.contains("/libgcc_s"));
    let unrelated = unrelated.expect("Rust programs load libgcc_s");
    driver_files(t)
        .iter()
        .try_for_each(|name| std::os::unix::fs::symlink(unrelated, folder.0.join(name)))?;
    assert_absent_behind(t, &folder)
}

pub fn a_stub_or_a_driver_with_no_card_gives_no_adapter(t: &Once) -> Outcome {
    const STUB_LIBRARY: &str = "34";
    const NO_DEVICE: &str = "100";
    t.simulator()?;
    let init_fails =
        |code| assert_absent_in_silence(t, t.child(list_adapters).env("UR_SIM_INIT_ERROR", code));
    [STUB_LIBRARY, NO_DEVICE]
        .into_iter()
        .try_for_each(init_fails)
}

pub fn do_ordinary_work(t: &InChild) -> Outcome {
    let (mut chain, queue, buffer) = (t.chain(Kind::Device)?, t.queue()?, t.buffer(&[0; 48])?);
    chain.run(&queue, 100)?;
    queue.enqueue().fill_buffer(&buffer, &[5; 16], 0, 48)?;
    queue.enqueue().launch(
        &t.kernel("iota")?,
        Range::from(2).offset(&[10]),
        args![buffer, 0u32],
    )?;
    queue.finish()?;
    assert_eq!(
        t.read_buffer(&buffer)?,
        [vec![5; 40], to_bytes(&[10, 11])].concat()
    );
    chain.check()
}

pub fn cuda_12_and_13_work_and_older_drivers_are_left_alone(t: &Once) -> Outcome {
    drop((t.simulator()?, t.cuda()?));
    for version in ["12000", "13000"] {
        t.child(do_ordinary_work)
            .env("UR_SIM_DRIVER_VERSION", version)
            .run()?;
    }
    let printed = t
        .child(list_adapters)
        .env("UR_SIM_DRIVER_VERSION", "11080")
        .run()?;
    assert!(!printed.stdout.contains("cuda"), "{}", printed.stdout);
    Ok(())
}

pub fn an_opencl_loader_with_no_driver_harms_nothing(t: &Once) -> Outcome {
    let empty = Scratch::new()?;
    let child = t
        .child(list_adapters)
        .env("OCL_ICD_VENDORS", &empty.0)
        .without("OCL_ICD_FILENAMES");
    for line in child.run()?.stdout.lines().chain(["end"]) {
        assert!(!line.starts_with("opencl") || line == "opencl=0", "{line}");
        if line == format!("{}={}", t.backend_name(), t.platform.devices()?.len()) {
            return Ok(());
        }
    }
    assert_eq!(
        t.backend,
        ur_backend_t::OPENCL,
        "the other back end is gone too"
    );
    Ok(())
}

pub fn query_everything_and_look_for_contexts(process: &Process) -> Outcome {
    let session = process.open()?;
    let device_queries = session
        .ur
        .release
        .queries
        .iter()
        .filter(|query| query.family == "ur_device_info_t");
    // Only a context can tell how much memory is free.
    for query in device_queries.filter(|query| query.name != "GLOBAL_MEM_FREE") {
        for found in &session.devices {
            let _ = found.device.list::<u8>(ur_device_info_t(query.value));
        }
    }
    let found = &session.devices[process.device];
    if let Some(simulator) = Simulator::behind(found.backend) {
        simulator.assert_nothing_live();
    } else if let (ur_backend_t::CUDA, Some(driver)) = (found.backend, loaded_driver(found.backend))
    {
        let device =
            returned(|out| call!(session.ur, urDeviceGetNativeHandle(found.device.raw(), out)))?;
        let mut active = 0i32;
        cu!(
            driver,
            cuDevicePrimaryCtxGetState(device, &mut 0u32, &mut active)
        );
        assert_eq!(active, 0);
    } else {
        require!(false, "the driver cannot tell whether it has a context");
    }
    session.close()
}

pub fn listing_devices_creates_no_context(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    t.child(query_everything_and_look_for_contexts)
        .run()
        .map(drop)
}

pub fn start_and_stop_three_times(process: &Process) -> Outcome {
    let mut session = process.open()?;
    for _ in 0..2 {
        session.test(process.device)?.run(do_ordinary_work)?;
        let ur = session.ur;
        session.close()?;
        session = Session::start(process.options, ur)?;
    }
    assert!(session.devices.len() > process.device);
    session.close()
}

pub fn the_library_starts_again_after_teardown(t: &Once) -> Outcome {
    require!(
        !t.through_loader(),
        "the loader decides what happens after its teardown"
    );
    t.child(start_and_stop_three_times).run().map(drop)
}

/// What a program keeps in static variables, in the order of its destructors.
type Statics = (Event, Kernel, Buffer, Usm, Queue, Test, Session);
static STATICS: Mutex<Option<Statics>> = Mutex::new(None);

extern "C" fn release_statics() {
    if let Some((event, kernel, buffer, usm, queue, t, session)) =
        STATICS.lock().ok().and_then(|mut all| all.take())
    {
        drop((event, kernel, buffer, usm, queue, t));
        // A real driver is gone by now, so errors are fair. The exit status is what counts.
        let ur = session.ur;
        drop(session);
        let _ = ur.tear_down();
        println!("released");
    }
}

fn work_in_flight(process: &Process) -> Outcome<Statics> {
    let session = process.open()?;
    let t = session.test(process.device)?;
    t.require_usm(Kind::Device)?;
    let (queue, kernel, buffer) = (t.queue()?, t.kernel("scale")?, t.buffer(&[0; 16])?);
    let usm = t.allocate(Kind::Device, 16, null())?;
    for _ in 0..100 {
        queue.enqueue().launch(&kernel, 4, args![usm, 1u32])?;
    }
    let event = queue.tracked().launch(&kernel, 4, args![buffer, 1u32])?;
    Ok((event, kernel, buffer, usm, queue, t, session))
}

pub fn release_from_an_exit_handler(process: &Process) -> Outcome {
    // Registered before the library is opened, it runs after the handlers of the library and its driver.
    // SAFETY: the handler is a function of this program.
    assert_eq!(unsafe { libc::atexit(release_statics) }, 0);
    let statics = work_in_flight(process)?;
    statics.4.finish()?;
    *STATICS.lock()? = Some(statics);
    Ok(())
}

pub fn objects_may_be_released_from_an_exit_handler(t: &Once) -> Outcome {
    assert_eq!(
        t.child(release_from_an_exit_handler).run()?.stdout,
        "released\n"
    );
    Ok(())
}

pub fn leave_everything_behind(process: &Process) -> Outcome {
    work_in_flight(process).map(std::mem::forget)
}

pub fn a_program_may_exit_with_work_queued(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    assert_eq!(t.child(leave_everything_behind).run()?.stderr, "");
    Ok(())
}

pub fn exit_while_launching(process: &Process) -> Outcome {
    let session = Box::leak(Box::new(process.open()?));
    let t = &*Box::leak(Box::new(session.test(process.device)?));
    t.simulator()?;
    let (started, starts) = std::sync::mpsc::channel();
    for _ in 0..2 {
        let (queue, kernel) = (t.queue()?, t.kernel("scale")?);
        let (data, started) = (t.allocate(Kind::Device, 16, null())?, started.clone());
        std::thread::spawn(move || {
            let launch = || queue.enqueue().launch(&kernel, 4, args![data, 1u32]);
            _ = started.send((0..1000).try_for_each(|_| launch()).is_ok());
            loop {
                _ = launch();
            }
        });
    }
    assert_eq!([starts.recv()?, starts.recv()?], [true; 2]);
    Ok(())
}

/// On HIP their late calls are refused, and must not reach a ROCm that is gone.
pub fn threads_that_go_on_launching_do_not_hold_up_exit(t: &Once) -> Outcome {
    t.simulator()?;
    for _ in 0..5 {
        let log = t.child(exit_while_launching).run()?.stderr;
        let is_refusal =
            |line: &&str| t.backend == ur_backend_t::HIP && line.contains("driver shutting down");
        assert_eq!(log.lines().find(|line| !is_refusal(line)), None);
    }
    Ok(())
}
