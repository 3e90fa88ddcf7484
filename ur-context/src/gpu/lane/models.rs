//! Loom models of lanes, over a driver that only notes what it is given. A lost wake-up is a deadlock here.

use std::ffi::{c_int, c_void};
use std::ptr::without_provenance_mut;
use std::sync::{Arc, LazyLock};

use ur_core::{Addr, NativeOwnership};
use ur_driver::gpu::sys::{CUcontext, CUevent, CUfunction, CUstream};
use ur_driver::gpu::{Api, Device, Driver, EventKind, Function, Launch, Shape, Stream, Transfer};

use super::{Lane, Outcome, Point, Schedule, Writer};
use crate::gpu::sync::{Condvar, Mutex, check, thread};

/// The driver refuses the launch with this number.
const BAD: u32 = 99;
/// The driver keeps this one's caller until it has seen the next number.
const SLOW: u32 = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Seen {
    /// A launch, a fill, host work or a step of the model, by its number.
    Work(u32),
    Record(usize),
    Wait(usize),
}

use Seen::Work;

loom::lazy_static! {
    static ref LOG: (Mutex<Vec<Seen>>, Condvar) = Default::default();
}

fn note(seen: Seen) -> c_int {
    LOG.0.lock().push(seen);
    LOG.1.notify_all();
    0
}

fn wait_until_seen(seen: Seen) {
    let mut log = LOG.0.lock();
    while !log.contains(&seen) {
        LOG.1.wait(&mut log);
    }
}

/// Asserts that each was seen once, and in this order.
#[track_caller]
fn assert_order(order: &[Seen]) {
    let mut log = LOG.0.lock().clone();
    log.retain(|seen| order.contains(seen));
    assert_eq!(log, order);
}

fn native(point: &Point) -> usize {
    point.event().unwrap().raw().addr()
}

mod driver {
    use super::*;

    type Pointers = *mut *mut c_void;

    extern "C" fn one(answer: *mut c_int) -> c_int {
        // SAFETY: it is the call's output.
        unsafe { *answer = 1 };
        0
    }

    extern "C" fn context(answer: *mut CUcontext) -> c_int {
        // SAFETY: it is the call's output.
        unsafe { *answer = without_provenance_mut(1) };
        0
    }

    extern "C" fn retain(answer: *mut CUcontext, _: c_int) -> c_int {
        context(answer)
    }

    extern "C" fn create_event(answer: *mut CUevent, _: u32) -> c_int {
        static EVENTS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
        let number = EVENTS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        // SAFETY: it is the call's output.
        unsafe { *answer = without_provenance_mut(number) };
        0
    }

    extern "C" fn record(event: CUevent, _: CUstream) -> c_int {
        note(Seen::Record(event.addr()))
    }

    extern "C" fn wait(_: CUstream, event: CUevent, _: u32) -> c_int {
        note(Seen::Wait(event.addr()))
    }

    extern "C" fn fill(_: u64, value: u32, _: usize, _: CUstream) -> c_int {
        note(Work(value))
    }

    #[rustfmt::skip]
    extern "C" fn launch(
        _: CUfunction, x: u32, _: u32, _: u32, _: u32, _: u32, _: u32, _: u32,
        _: CUstream, _: Pointers, _: Pointers,
    ) -> c_int {
        note(Work(x));
        if x == SLOW {
            wait_until_seen(Work(SLOW + 1));
        }
        c_int::from(x == BAD)
    }

    extern "C" fn succeed<A>(_: A) -> c_int {
        0
    }

    extern "C" fn succeed_with_two<A, B>(_: A, _: B) -> c_int {
        0
    }

    pub static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
        let api = Api {
            cuDeviceGetCount: Some(one),
            cuDeviceGet: Some(succeed_with_two),
            cuDevicePrimaryCtxRetain: Some(retain),
            cuCtxGetCurrent: Some(context),
            cuStreamSynchronize: Some(succeed),
            cuStreamWaitEvent: Some(wait),
            cuEventCreate: Some(create_event),
            cuEventDestroy_v2: Some(succeed),
            cuEventRecord: Some(record),
            cuEventSynchronize: Some(succeed),
            cuMemsetD32Async: Some(fill),
            cuLaunchKernel: Some(launch),
            ..Api::default()
        };
        Driver::cuda(api, 12_000, Box::new(|_| String::new()))
    });
}

fn lane() -> Arc<Lane> {
    let device: &Device = &driver::DRIVER.devices().unwrap()[0];
    Lane::new(Stream::import(device, 1, NativeOwnership::Borrowed))
}

fn writer(lane: &Arc<Lane>) -> Writer<'_> {
    Writer::new(lane, &[]).unwrap()
}

fn add_launch(writer: &mut Writer, number: u32) {
    let shape = Shape {
        function: Function(Addr(1)),
        grid: [number, 1, 1],
        block: [1; 3],
        shared: 0,
        options: Default::default(),
    };
    let (arguments, offsets) = (&[], &[]);
    writer
        .launch(&Launch {
            shape,
            arguments,
            offsets,
        })
        .unwrap();
}

fn launch(lane: &Arc<Lane>, number: u32) {
    add_launch(&mut writer(lane), number);
}

fn launch_and_mark(lane: &Arc<Lane>, number: u32) -> Point {
    let mut writer = writer(lane);
    add_launch(&mut writer, number);
    writer.mark(EventKind::Plain).unwrap()
}

fn host(lane: &Arc<Lane>, schedule: Schedule, work: impl FnOnce() + Send + 'static) {
    let work = Box::new(|_: &Stream| {
        work();
        Ok(Outcome::Busy)
    });
    writer(lane).host(schedule, work).unwrap();
}

/// A lane that has sent launch 1, and holds the launch `next`.
fn holding(next: u32) -> Arc<Lane> {
    let lane = lane();
    launch(&lane, 1);
    let mut writer = writer(&lane);
    add_launch(&mut writer, next);
    assert_order(&[Work(1)]);
    assert!(!LOG.0.lock().contains(&Work(next)), "it was not held");
    drop(writer);
    lane
}

fn beside(lane: &Arc<Lane>, work: fn(&Arc<Lane>)) -> thread::JoinHandle<()> {
    let lane = lane.clone();
    thread::spawn(move || work(&lane))
}

#[test]
fn held_launches_are_sent_in_order_with_no_further_call() {
    check(3, || {
        let lane = holding(2);
        launch(&lane, 3);
        wait_until_seen(Work(3));
        launch(&lane, 4);
        launch(&lane, 5);
        wait_until_seen(Work(5));
        assert_order(&[1, 2, 3, 4, 5].map(Work));
        lane.close();
    });
    // A launch waits for one nap at most, and the thread needs time to wake within the 100 microseconds.
    let nap = thread::LONGEST_NAP.get();
    assert!((1..=80).contains(&nap.as_micros()), "{nap:?}");
}

#[test]
fn each_waiter_finds_its_own_work_before_its_event() {
    fn launch_and_wait(lane: &Arc<Lane>, number: u32) -> Point {
        let point = launch_and_mark(lane, number);
        let record = Seen::Record(native(&point));
        assert_order(&[Work(2), Work(number), record]);
        point
    }
    check(2, || {
        let lane = holding(2);
        let own = lane.clone();
        let other = thread::spawn(move || launch_and_wait(&own, 3));
        let _point = launch_and_wait(&lane, 4);
        other.join().unwrap();
        lane.close();
    });
}

#[test]
fn a_flush_never_waits_for_host_work() {
    check(3, || {
        let lane = holding(SLOW);
        wait_until_seen(Work(SLOW));
        let other = beside(&lane, |lane| {
            host(lane, Schedule::Later, || wait_until_seen(Work(3)));
            note(Work(SLOW + 1));
        });
        lane.flush();
        note(Work(3));
        other.join().unwrap();
        lane.close();
    });
}

#[test]
fn what_arrives_during_host_work_is_sent_after_it() {
    check(3, || {
        let lane = lane();
        let other = beside(&lane, |lane| {
            host(lane, Schedule::Now, || {
                note(Work(1));
                note(Work(2));
            });
        });
        wait_until_seen(Work(1));
        let point = launch_and_mark(&lane, 3);
        assert_order(&[Work(2), Work(3), Seen::Record(native(&point))]);
        other.join().unwrap();
        lane.close();
    });
}

#[test]
fn a_wait_on_a_stalled_lane_follows_the_record() {
    check(2, || {
        let (first, second) = (lane(), lane());
        host(&first, Schedule::Later, || wait_until_seen(Work(1)));
        let point = launch_and_mark(&first, 2);
        add_launch(&mut Writer::new(&second, &[&point]).unwrap(), 3);
        note(Work(1));
        wait_until_seen(Work(3));
        let event = native(&point);
        assert_order(&[Work(2), Seen::Record(event), Seen::Wait(event), Work(3)]);
        first.close();
        second.close();
    });
}

#[test]
fn a_late_failure_goes_to_the_next_wait_and_not_to_an_enqueue() {
    check(3, || {
        let lane = holding(BAD);
        let (target, value, unit, count) = (Addr(0), 3, 4, 1);
        writer(&lane)
            .transfer(Transfer::Fill {
                target,
                value,
                unit,
                count,
            })
            .unwrap();
        assert_order(&[Work(BAD), Work(3)]);
        assert!(lane.finish().is_err());
        assert!(lane.finish().is_ok());
        lane.close();
    });
}

#[test]
fn a_pooled_event_is_reused_only_once_its_points_are_gone() {
    check(2, || {
        let lane = lane();
        let (kept, released) = (launch_and_mark(&lane, 1), launch_and_mark(&lane, 2));
        let (in_use, free) = (native(&kept), native(&released));
        let other = beside(&lane, |lane| drop(launch_and_mark(lane, 3)));
        drop(released);
        let point = launch_and_mark(&lane, 4);
        other.join().unwrap();
        lane.flush();

        assert_order(&[Seen::Record(in_use)]);
        let log = LOG.0.lock().clone();
        let last = |seen| log.iter().rposition(|it| *it == seen);
        assert!(last(Seen::Record(native(&point))) > last(Work(4)));
        let later = [5, 6].map(|number| launch_and_mark(&lane, number));
        assert!([&point, &later[0], &later[1]].map(native).contains(&free));
        lane.close();
    });
}
