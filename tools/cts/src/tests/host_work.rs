//! Host tasks and native commands: the program's own functions in a queue's order.

use std::ffi::c_void;
use std::sync::Mutex;

use crate::prelude::*;
use crate::support::opencl;

type Work<'a> = Mutex<Box<dyn FnMut() -> Outcome + Send + 'a>>;

unsafe extern "C" fn perform(work: *mut c_void) {
    // SAFETY: each test passes a `Work` that outlives its queue's commands.
    let mut work = unsafe { &*work.cast::<Work>() }
        .lock()
        .expect("no work panics");
    assert!(work().is_ok(), "the host's work failed");
}

fn work<'a>(body: impl FnMut() -> Outcome + Send + 'a) -> Work<'a> {
    Mutex::new(Box::new(body))
}

fn host_task<O: Output>(command: Command<O>, work: &Work) -> Result<O::Value> {
    let data = std::ptr::from_ref(work).cast_mut().cast();
    enqueue!(command, urEnqueueHostTaskExp(Some(perform), data, null()))
}

pub fn a_host_task_runs_between_its_neighbours(t: &Test) -> Outcome {
    t.require(ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP)?;
    let (kernel, data) = (t.kernel("scale")?, t.zeroed(Kind::Host, 1)?);
    let word = data.at(0);
    let increment = work(move || {
        poke(word, &(watch(word) + 1).to_ne_bytes());
        Ok(())
    });
    for queue in t.queues()? {
        poke(word, &[0; 4]);
        let (mut last, mut expected) = (queue.tracked().marker()?, 0u32);
        for _ in 0..20 {
            last = queue
                .after([&last])
                .tracked()
                .launch(&kernel, 1, args![data, 2u32])?;
            last = host_task(queue.after([&last]).tracked(), &increment)?;
            expected = expected.wrapping_mul(3).wrapping_add(3);
        }
        last.wait()?;
        assert_eq!(watch(word), expected);
    }
    Ok(())
}

pub fn a_host_task_follows_the_barrier_before_it(t: &Test) -> Outcome {
    t.require(ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP)?;
    let (queue, mut gate) = (t.queue_with(OUT_OF_ORDER)?, t.gate()?);
    let (sender, ran) = std::sync::mpsc::channel();
    let past = t.queue()?.tracked().marker()?;
    gate.hold(&queue)?;
    queue.enqueue().barrier()?;
    for enqueue in [queue.enqueue(), queue.after([&past])] {
        let sender = sender.clone();
        crate::support::tasks::on_host(enqueue, move || _ = sender.send(()))?;
    }
    let early = ran.recv_timeout(std::time::Duration::from_millis(20));
    gate.open();
    queue.finish()?;
    assert!(early.is_err(), "it ran before the barrier");
    assert_eq!(ran.try_iter().count(), 2);
    Ok(())
}

pub fn a_host_task_may_wait_for_another_queue(t: &Test) -> Outcome {
    t.require(ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP)?;
    let (queue, other, kernel, data) = (
        t.queue()?,
        t.queue()?,
        t.kernel("iota")?,
        t.zeroed(Kind::Device, 8)?,
    );
    let address = data.at(0);
    let launch = work(|| {
        other.enqueue().launch(&kernel, 8, args![address, 5u32])?;
        Ok(other.finish()?)
    });
    host_task(queue.enqueue(), &launch)?;
    queue.finish()?;
    assert_eq!(data.words()?, iota(8, 5));
    Ok(())
}

pub fn an_opencl_native_command_keeps_its_place(t: &Test) -> Outcome {
    type Fill = unsafe extern "C" fn(
        usize,
        usize,
        *const u32,
        usize,
        usize,
        usize,
        u32,
        usize,
        usize,
    ) -> i32;
    unsafe extern "C" fn natively(_: ur_queue_handle_t, work: *mut c_void) {
        // SAFETY: the test passes a `Work`.
        unsafe { perform(work) }
    }
    require!(
        t.backend == ur_backend_t::OPENCL,
        "it concerns the OpenCL back end"
    );
    // SAFETY: the adapter has loaded the library already, and the function has this type.
    let fill: Fill = unsafe { opencl::function("clEnqueueFillBuffer") }?;
    let (kernel, buffer) = (t.kernel("scale")?, t.buffer(&[0; 16])?);
    let memory = returned(|out| {
        call!(
            t.ur,
            urMemGetNativeHandle(buffer.raw(), t.device.raw(), out)
        )
    })?;
    for queue in t.queues()? {
        let fill_half = work(|| {
            let native = super::native_handles::stream_of(&queue)?;
            // SAFETY: both handles are alive, and the range lies in the buffer.
            assert_eq!(unsafe { fill(native, memory, &7, 4, 0, 8, 0, 0, 0) }, 0);
            Ok(())
        });
        let data = std::ptr::from_ref(&fill_half).cast_mut().cast();
        let before = queue
            .tracked()
            .fill_buffer(&buffer, &1u32.to_ne_bytes(), 0, 16)?;
        let command = enqueue!(
            queue.after([&before]).tracked(),
            urEnqueueNativeCommandExp(Some(natively), data, 1, &buffer.raw(), null())
        )?;
        queue
            .after([&command])
            .tracked()
            .launch(&kernel, 4, args![buffer, 0u32])?
            .wait()?;
        assert_eq!(to_words(&t.read_buffer(&buffer)?), [21, 21, 3, 3]);
    }
    Ok(())
}
