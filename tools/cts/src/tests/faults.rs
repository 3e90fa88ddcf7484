//! Failures of the driver, and of kernels.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::mpsc;

use crate::harness::outcome::Stop;
use crate::prelude::*;
use crate::support::scenarios::{SCENARIOS, SWEPT_ONLY, Scenario, Scene};
use crate::support::session::Session;
use crate::support::simulator::Simulator;
use crate::support::tasks::when;

const OUT_OF_MEMORY: i32 = 2;
const UNKNOWN: i32 = 999;
/// Loops and polling repeat a call in one place, so only so many calls of each function are failed.
const MOST_CALLS: u64 = 16;

/// Whether a failure of `function` may keep a handle from being destroyed.
fn may_lose_a_handle(function: &CStr) -> bool {
    let verbs = ["Destroy", "Free", "Unload", "Release", "Current"];
    verbs
        .iter()
        .any(|verb| function.to_string_lossy().contains(verb))
}

struct Sweep<'a> {
    session: &'a Session,
    device: usize,
    simulator: Simulator,
    scenario: Scenario,
}

impl Sweep<'_> {
    /// Gives `body` a way to run the scenario in a new context, where nothing is cached yet.
    fn in_new_context<T>(
        &self,
        body: impl FnOnce(&Test, &Queue, &dyn Fn() -> Outcome) -> Outcome<T>,
    ) -> Outcome<T> {
        let t = &self.session.test(self.device)?;
        let queue = &t.queue()?;
        t.program()?;
        let random = || Random(t.options.seed);
        body(t, queue, &|| {
            (self.scenario)(&mut Scene {
                t,
                queue,
                random: random(),
            })
        })
    }

    fn calls(&self) -> Outcome<BTreeMap<CString, u64>> {
        self.in_new_context(|_, _, run| {
            self.simulator.take_log();
            run()?;
            let mut calls = BTreeMap::new();
            for function in self.simulator.take_log() {
                *calls.entry(function).or_default() += 1;
            }
            Ok(calls)
        })
    }

    /// Whether the call came about, which may depend on timing.
    fn fail(&self, function: &CStr, nth: u64, code: i32) -> Outcome<bool> {
        let simulator = self.simulator;
        let (live, injected) = (simulator.live(c"all"), simulator.failures_injected());
        self.in_new_context(|t, queue, run| {
            simulator.fail_call(Some(function), nth, code);
            let outcome = run();
            simulator.fail_call(None, 0, 0);
            match outcome {
                Err(Stop::Fail(reason)) if code == UNKNOWN => {
                    let codes = [
                        "ERROR_ADAPTER_SPECIFIC",
                        "ERROR_PROGRAM_BUILD_FAILURE",
                        "ERROR_PROGRAM_LINK_FAILURE",
                    ];
                    assert!(codes.iter().any(|code| reason.ends_with(code)), "{reason}");
                    let (message, driver_code) = t.adapter.last_error();
                    assert!(
                        driver_code == UNKNOWN || message.contains("could not record"),
                        "{message}"
                    );
                    // The scenario left early, so a late failure may still be there for one wait.
                    _ = queue.finish();
                }
                // A shortage of memory that passes is never the program's to see.
                outcome => outcome?,
            }
            queue.finish()?;
            assert_eq!(t.ur.take_failed_release(), None);
            run()
        })?;
        simulator.assert_well_used();
        // A callback's thread lets go of its event a moment after the call.
        let most = live + u64::from(code == UNKNOWN && may_lose_a_handle(function));
        eventually("every handle was destroyed", || {
            simulator.live(c"all") <= most
        });
        Ok(simulator.failures_injected() > injected)
    }
}

pub fn sweep_one_scenario(process: &Process) -> Outcome {
    let session = &process.open()?;
    let name = std::env::var("SCENARIO")?;
    let (_, scenario) = *SCENARIOS
        .iter()
        .chain(SWEPT_ONLY)
        .find(|(own, _)| *own == name)
        .expect("it is listed");
    let simulator = session.test(process.device)?.simulator()?;
    let sweep = Sweep {
        session,
        device: process.device,
        simulator,
        scenario,
    };
    let mut failed = 0;
    for (function, calls) in sweep.calls()? {
        for nth in 1..=calls.min(MOST_CALLS) {
            for code in [UNKNOWN, OUT_OF_MEMORY] {
                println!("{name}: call {nth} of {function:?} gives {code}");
                failed += usize::from(sweep.fail(&function, nth, code)?);
            }
        }
    }
    assert!(failed > 0);
    println!("{name}: {failed} failures");
    Ok(())
}

/// The caller gets the error or the right result, nothing leaks, and the objects work afterwards.
pub fn each_driver_call_may_fail(t: &Once) -> Outcome {
    t.simulator()?;
    require!(!t.through_loader(), "the direct route covers it");
    for (name, _) in SCENARIOS.iter().chain(SWEPT_ONLY) {
        match quiet(t, sweep_one_scenario).env("SCENARIO", name).run() {
            Err(Stop::Skip(reason)) => println!("{name}: {reason}"),
            printed => println!("{}", printed?.stdout.lines().last().unwrap_or_default()),
        }
    }
    Ok(())
}

fn quiet<P>(t: &Test, body: impl Fn(&P) -> Outcome) -> crate::harness::child::Child {
    t.child(body)
        .env("UR_LOG_CUDA", "level:quiet")
        .env("UR_LOG_HIP", "level:quiet")
}

pub fn a_failure_after_the_enqueue_reaches_the_next_wait_once(t: &Once) -> Outcome {
    let (simulator, gate, mut chain) = (t.simulator()?, t.host_gate()?, t.chain(Kind::Device)?);
    let queue = t.queue()?;
    gate.hold(queue.enqueue())?;
    let event = chain.step(queue.tracked())?;
    simulator.fail_call(Some(c"cuEventRecord"), 1, UNKNOWN);
    chain.run(&queue, 3)?;
    gate.open();
    refused!(queue.finish(), ERROR_ADAPTER_SPECIFIC);
    assert_eq!(t.adapter.last_error().1, UNKNOWN);
    queue.finish()?;
    refused!(event.wait(), SUCCESS | ERROR_ADAPTER_SPECIFIC);
    chain.check()
}

pub fn fail_a_launch_that_was_held(t: &InChild) -> Outcome {
    let (simulator, gate, mut chain) = (t.simulator()?, t.host_gate()?, t.chain(Kind::Device)?);
    let queue = t.queue()?;
    gate.hold(queue.enqueue())?;
    chain.run(&queue, 3)?;
    simulator.fail_call(Some(c"cuLaunchKernel"), 2, UNKNOWN);
    gate.open();
    refused!(queue.finish(), ERROR_ADAPTER_SPECIFIC);
    assert!(t.adapter.last_error().0.contains("cuLaunchKernel"));
    Ok(queue.finish()?)
}

/// In a new process, no graph stands in for the launches yet.
pub fn a_failure_after_the_enqueue_of_a_launch_reaches_the_next_wait(t: &Once) -> Outcome {
    drop((t.simulator()?, t.cuda()?));
    quiet(t, fail_a_launch_that_was_held).run().map(drop)
}

pub fn fail_calls_that_have_outputs(t: &InChild) -> Outcome {
    let (simulator, ur, queue, buffer) = (t.simulator()?, t.ur, t.queue()?, t.buffer(&[0; 4])?);
    let (context, device, program) = (t.context.raw(), t.device.raw(), t.program()?.raw());
    let (name, host, flags) = (
        kernel_name("iota"),
        t.zeroed(Kind::Plain, 1)?,
        ur_map_flags_t::READ,
    );
    /// Fails each driver call in turn, and gives the output of the first try that succeeds.
    fn sweep<T>(simulator: Simulator, call: impl Fn(*mut *mut T) -> Result<()>) -> *mut T {
        let untouched = std::ptr::dangling_mut();
        let succeeds = |nth| {
            let mut output = untouched;
            simulator.fail_call(None, nth, UNKNOWN);
            let result = call(&raw mut output);
            simulator.fail_call(None, 0, 0);
            assert_eq!(result.is_err(), output == untouched, "call {nth}");
            assert!(nth > 1 || result.is_err(), "it made no driver call");
            result.ok().map(|()| output)
        };
        (1..100).find_map(succeeds).expect("it makes fewer calls")
    }
    let memory = sweep(simulator, |out| {
        call!(
            ur,
            urUSMDeviceAlloc(context, device, null(), null_mut(), MIB, out)
        )
    });
    call!(ur, urUSMFree(context, memory))?;
    // No stream of this priority is spare.
    let urgent = descriptor!(ur_queue_properties_t, QUEUE_PROPERTIES, flags: ur_queue_flags_t::PRIORITY_HIGH);
    let made = sweep(simulator, |out| {
        call!(ur, urQueueCreate(context, device, &urgent, out))
    });
    drop(Queue::from_raw(ur, made));
    let made = sweep(simulator, |out| {
        call!(ur, urKernelCreate(program, name.as_ptr(), out))
    });
    drop(Kernel::from_raw(ur, made));
    let (q, mem, target) = (queue.raw(), buffer.raw(), host.at(0).ptr());
    let made = sweep(simulator, |out| {
        call!(
            ur,
            urEnqueueMemBufferRead(q, mem, true, 0, 4, target, 0, null(), out)
        )
    });
    drop(Event::from_raw(ur, made));
    let mapped = sweep(simulator, |out| {
        call!(
            ur,
            urEnqueueMemBufferMap(q, mem, true, flags, 0, 4, 0, null(), null_mut(), out)
        )
    });
    Ok(queue.tracked().unmap(&buffer, mapped.into())?.wait()?)
}

pub fn a_call_that_fails_leaves_its_output_alone(t: &Once) -> Outcome {
    drop((t.simulator()?, t.cuda()?));
    require!(!t.through_loader(), "the direct route covers it");
    quiet(t, fail_calls_that_have_outputs).run().map(drop)
}

pub fn store_through_null(t: &InChild) -> Outcome {
    let (queue, other, mut chain) = (t.queue()?, t.queue()?, t.chain(Kind::Device)?);
    let (iota, buffer) = (t.kernel("iota")?, t.buffer(&[0; 16])?);
    chain.run(&queue, 50)?;
    // The kernel may fault before its enqueue has made the event, and so may any later call.
    let event = queue.tracked().launch(&iota, 1, args![Address::NULL, 1u32]);
    _ = chain.run(&queue, 50);
    if let Ok(event) = &event {
        let (sender, called) = mpsc::channel();
        when(event, ur_execution_info_t::COMPLETE, move || {
            _ = sender.send(())
        })?;
        refused!(event.wait(), ERROR_ADAPTER_SPECIFIC);
        called.recv_timeout(PATIENCE)?;
    }
    for _ in 0..2 {
        refused!(queue.finish(), ERROR_ADAPTER_SPECIFIC);
        let (message, code) = t.adapter.last_error();
        assert!(
            code == 700 && message.to_lowercase().contains("illegal"),
            "{message}"
        );
    }
    refused!(
        other.blocking().read(&buffer, 0, 16, &mut [0u8; 16][..]),
        ERROR_ADAPTER_SPECIFIC
    );
    Ok(())
}

/// The child also checks that every release succeeds, and that it exits with status 0.
pub fn after_a_kernel_faults_waits_fail_and_say_why(t: &Once) -> Outcome {
    require!(
        t.backend == ur_backend_t::CUDA,
        "elsewhere the driver ends the process of a kernel that faults"
    );
    quiet(t, store_through_null).unwatched().run().map(drop)
}

pub fn fill_the_card_from_a_pool(t: &InChild) -> Outcome {
    let (queue, size) = (t.queue()?, 24 * MIB);
    let block = returned(|out| {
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
    enqueue!(queue.enqueue(), urEnqueueUSMFreeExp(null_mut(), block))?;
    queue.finish()?;
    assert!(
        t.simulator()?.live(c"device_bytes") >= size as u64,
        "the pool kept nothing"
    );
    let _buffer = t.context.buffer(48 * MIB)?;
    refused!(t.context.buffer(48 * MIB), ERROR_OUT_OF_DEVICE_MEMORY);
    Ok(())
}

pub fn a_buffer_gets_the_memory_that_a_pool_keeps(t: &Once) -> Outcome {
    t.simulator()?;
    let child = quiet(t, fill_the_card_from_a_pool).without("UR_RS_CACHING");
    child.env("UR_SIM_MEMORY_MIB", "64").run().map(drop)
}

pub fn allocations_that_no_machine_could_serve_are_refused(t: &Once) -> Outcome {
    t.simulator()?;
    for size in [1 << 50, usize::MAX / 2, usize::MAX - 255, usize::MAX] {
        for kind in USM_KINDS {
            let aligned = descriptor!(ur_usm_desc_t, USM_DESC, align: 1 << 31);
            for description in [null(), &raw const aligned] {
                refused!(
                    t.allocate(kind, size, description),
                    ERROR_INVALID_USM_SIZE | ERROR_OUT_OF_HOST_MEMORY | ERROR_OUT_OF_DEVICE_MEMORY
                );
            }
        }
        refused!(t.context.buffer(size), ERROR_INVALID_BUFFER_SIZE);
    }
    Ok(())
}
