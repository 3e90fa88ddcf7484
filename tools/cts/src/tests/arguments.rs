//! Kernel arguments of every kind.

use crate::prelude::*;
use crate::support::opencl;

pub fn a_kernel_may_have_no_arguments(t: &EachStyle) -> Outcome {
    let event = t
        .queue()?
        .tracked()
        .launch(&t.kernel("nothing")?, 4, args![])?;
    event.wait()?;
    assert!(event.is_complete()?);
    Ok(())
}

pub fn values_of_every_size_arrive_in_any_order(t: &EachStyle) -> Outcome {
    let (kernel, queue, out) = (t.kernel("values")?, t.queue()?, t.zeroed(Kind::Device, 18)?);
    for (n, order) in [
        (1u8, [0, 1, 2, 3, 4, 5, 6, 7]),
        (2, [7, 6, 5, 4, 3, 2, 1, 0]),
        (3, [3, 6, 0, 5, 1, 7, 4, 2]),
    ] {
        let (wide, narrow, real) = (
            0x0102_0304_0506_0708 * u64::from(n),
            0x1100 + u16::from(n),
            f32::from(n) / 3.0,
        );
        let record = patched(
            &patched(&[n + 40; 24], 8, &(!wide).to_ne_bytes()),
            16,
            &(!narrow).to_ne_bytes(),
        );
        let byte = n + 20;
        let args = args![n, wide, narrow, out, real, byte, record, 0xfeed_f00d_u32];
        queue
            .tracked()
            .launch_indexed(&kernel, 1, order.map(|index| (index, args[index as usize])))?
            .wait()?;
        let (n, bits) = (u64::from(n), real.to_bits().into());
        let expected = [
            n,
            wide,
            narrow.into(),
            bits,
            n + 20,
            n + 40,
            !wide,
            (!narrow).into(),
            0xfeed_f00d,
        ];
        assert_same(&out.wide_words()?, &expected, order);
    }
    Ok(())
}

fn address_seen(t: &Test, arg: Arg) -> Outcome<usize> {
    let out = t.memory(Kind::Device, &[0xff; 8])?;
    t.queue()?
        .tracked()
        .launch(&t.kernel("address")?, 1, args![out, arg])?
        .wait()?;
    Ok(out.wide_words()?[0] as usize)
}

pub fn a_pointer_arrives_unchanged(t: &EachStyle) -> Outcome {
    assert_eq!(address_seen(t, Arg::Pointer(Address::NULL))?, 0);
    for kind in USM_KINDS {
        let memory = t.zeroed(kind, 16)?;
        assert_eq!(
            address_seen(t, Arg::Pointer(memory.at(13)))?,
            memory.at(13).0,
            "{kind:?}"
        );
    }
    Ok(())
}

pub fn buffers_arrive_as_their_addresses(t: &EachStyle) -> Outcome {
    assert_eq!(
        address_seen(t, Arg::Memory(null_mut(), ur_mem_flags_t::READ_WRITE))?,
        0
    );
    let origin = t.sub_buffer_alignment()?;
    let buffer = t.context.buffer(3 * origin)?;
    let whole = address_seen(t, buffer.as_arg())?;
    assert!(whole != 0 && whole.is_multiple_of(origin), "{whole:#x}");
    assert_eq!(
        address_seen(t, buffer.sub_buffer(origin, origin)?.as_arg())?,
        whole + origin
    );
    Ok(())
}

pub fn an_argument_may_change_its_kind_between_launches(t: &EachStyle) -> Outcome {
    let (kernel, queue) = (t.kernel("iota")?, t.queue()?);
    let (buffer, usm) = (t.buffer(&[0; 16])?, t.zeroed(Kind::Device, 4)?);
    for k in [10u32, 20] {
        queue.enqueue().launch(&kernel, 4, args![buffer, k])?;
        queue.enqueue().launch(&kernel, 4, args![usm, k + 5])?;
        queue.finish()?;
        assert_eq!(
            (to_words(&t.read_buffer(&buffer)?), usm.words()?),
            (iota(4, k), iota(4, k + 5))
        );
    }
    Ok(())
}

pub fn set_arguments_last_and_belong_to_one_handle(t: &Test) -> Outcome {
    let known = t.ur.launch_styles().contains(&LaunchStyle::SetArguments);
    require!(
        known,
        "oneAPI {} has no calls that set arguments",
        t.ur.release.name
    );
    t.ur.set_launch_style(LaunchStyle::SetArguments);
    let (first, second, queue) = (t.kernel("scale")?, t.kernel("scale")?, t.queue()?);
    let data = t.zeroed(Kind::Device, 2)?;
    queue.enqueue().launch(&first, 1, args![data, 1u32])?;
    queue
        .enqueue()
        .launch(&second, 1, args![data.at(4), 2u32])?;
    queue.enqueue().launch(&first, 1, args![])?;
    second.set_arg(1, 10u32.as_arg())?;
    queue.enqueue().launch(&second, 1, args![])?;
    queue.finish()?;
    assert_eq!(data.words()?, [4, 16]);
    Ok(())
}

pub fn a_native_opencl_kernel_has_the_arguments_that_were_set(t: &Test) -> Outcome {
    type Task = unsafe extern "C" fn(usize, usize, u32, usize, usize) -> i32;
    let known = t.ur.launch_styles().contains(&LaunchStyle::SetArguments);
    require!(
        known && t.backend == ur_backend_t::OPENCL,
        "it concerns the calls that set arguments, on the OpenCL back end"
    );
    // SAFETY: the adapter has loaded the library already, and the function has this type.
    let task: Task = unsafe { opencl::function("clEnqueueTask") }?;
    let (kernel, queue, data) = (t.kernel("scale")?, t.queue()?, t.zeroed(Kind::Device, 2)?);
    let stream = super::native_handles::stream_of(&queue)?;
    kernel.set_arg(0, data.as_arg())?;
    kernel.set_arg(1, 1u32.as_arg())?;
    // The first of these comes before the handle is taken, and the second after.
    for (place, k) in [(4, 2u32), (0, 3)] {
        kernel.set_arg(0, data.at(place).as_arg())?;
        kernel.set_arg(1, k.as_arg())?;
        let native = returned(|out| call!(t.ur, urKernelGetNativeHandle(kernel.raw(), out)))?;
        // SAFETY: both handles are alive.
        assert_eq!(unsafe { task(stream, native, 0, 0, 0) }, 0);
    }
    queue.finish()?;
    assert_eq!(data.words()?, [3, 2]);
    Ok(())
}

pub fn local_arrays_do_not_overlap_when_resized_or_reordered(t: &EachStyle) -> Outcome {
    let (kernel, queue) = (t.kernel("locals")?, t.queue()?);
    for (group, order) in [
        (1, [0, 1, 2, 3, 4]),
        (7, [4, 2, 1, 3, 0]),
        (3, [2, 0, 4, 1, 3]),
        (16, [0, 1, 2, 3, 4]),
    ] {
        let (out, k) = (t.zeroed(Kind::Device, 10 * 2 * group)?, 100 + group as u32);
        let [words, wides, bytes] = [4, 32, 1].map(|size| Local(size * group));
        let args = args![out, words, wides, k, bytes];
        let args = order.map(|index| (index, args[index as usize]));
        queue
            .tracked()
            .launch_indexed(&kernel, Range::from(2 * group).local(&[group]), args)?
            .wait()?;
        let item = |opposite: u32| {
            [k + opposite]
                .into_iter()
                .chain((0..8).map(move |lane| k * lane + opposite))
                .chain([k - opposite])
        };
        let one_group: Vec<_> = (0..group as u32).rev().flat_map(item).collect();
        assert_same(&out.words()?, &one_group.repeat(2), group);
    }
    Ok(())
}

pub fn a_local_array_is_aligned_for_any_type_that_fits_it(t: &EachStyle) -> Outcome {
    // An OpenCL driver knows the types, and aligns these arrays for bytes.
    t.require_gpu_back_end()?;
    let (kernel, queue, out) = (
        t.kernel("local_addresses")?,
        t.queue()?,
        t.zeroed(Kind::Device, 6)?,
    );
    for sizes in [
        [4, 32, 8],
        [1, 2, 64],
        [3, 96, 4],
        [128, 1, 16],
        [5, 24, 48usize],
    ] {
        let [a, b, c] = sizes.map(Local);
        queue
            .tracked()
            .launch(&kernel, Range::from(1).local(&[1]), args![out, a, b, c])?
            .wait()?;
        let mut arrays: Vec<_> = out
            .wide_words()?
            .into_iter()
            .map(|at| at as usize)
            .zip(sizes)
            .collect();
        arrays.sort();
        let aligned =
            |&(at, size): &(usize, usize)| at.trailing_zeros() >= size.trailing_zeros().min(5);
        assert!(arrays.iter().all(aligned), "{arrays:x?}");
        assert!(
            arrays.is_sorted_by(|low, high| low.0 + low.1 <= high.0),
            "{arrays:x?}"
        );
    }
    Ok(())
}

pub fn local_memory_is_usable_up_to_the_reported_size(t: &EachStyle) -> Outcome {
    let (kernel, queue, out) = (
        t.kernel("local_end")?,
        t.queue()?,
        t.zeroed(Kind::Device, 2)?,
    );
    let reported = t.device.info::<u64>(ur_device_info_t::LOCAL_MEM_SIZE)? as usize;
    let launch = |size: usize| {
        let (range, words) = (Range::from(2).local(&[2]), (size / 4) as u32);
        queue
            .tracked()
            .launch(&kernel, range, args![out, Local(size), words, words])?
            .wait()
    };
    for size in [4, reported, 1024] {
        launch(size)?;
        assert_eq!(out.words()?, [(size / 4) as u32; 2]);
    }
    if t.backend != ur_backend_t::OPENCL {
        refused!(
            launch(16 * MIB),
            ERROR_OUT_OF_RESOURCES
                | ERROR_INVALID_VALUE
                | ERROR_INVALID_KERNEL_ARGUMENT_SIZE
                | ERROR_ADAPTER_SPECIFIC
        );
        launch(8)?;
        assert_eq!(out.words()?, [2; 2]);
    }
    Ok(())
}

pub fn large_arguments_arrive_whole(t: &EachStyle) -> Outcome {
    let limit: usize = t.device.info(ur_device_info_t::MAX_PARAMETER_SIZE)?;
    require!(
        t.backend == ur_backend_t::CUDA && limit >= 32_764,
        "the device takes at most {limit} bytes of arguments"
    );
    let (program, queue, out) = (
        t.build("large_arguments")?,
        t.queue()?,
        t.zeroed(Kind::Device, 4 * 8)?,
    );
    for total in [4092, 32_764] {
        let (kernel, mut expected) = (
            program.kernel(&kernel_name(&format!("arguments_{total}")))?,
            Vec::new(),
        );
        // Several in a row, as a run of launches has to keep each one's copy.
        for round in 0..8 {
            let bytes = noise(round, total - 12);
            queue
                .enqueue()
                .launch(&kernel, 1, args![out.at(16 * round), bytes, 77u32])?;
            let word = |index: usize| to_words(&bytes[4 * index..][..4])[0];
            expected.extend([
                word(0),
                word(bytes.len() / 8),
                word(bytes.len() / 4 - 1),
                77,
            ]);
        }
        queue.finish()?;
        assert_same(&out.words()?, &expected, total);
    }
    Ok(())
}

pub fn wrong_arguments_are_refused_and_run_nothing(t: &EachStyle) -> Outcome {
    let (queue, data) = (t.queue()?, t.zeroed(Kind::Device, 4)?);
    t.program()?;
    let launch = |args: &[(u32, Arg)]| -> Outcome<_> {
        Ok(queue
            .enqueue()
            .launch_indexed(&t.kernel("iota")?, 4, args.iter().copied()))
    };
    let (pointer, huge) = ((0, data.as_arg()), vec![1; 40_000]);
    // The specification no longer names a code for missing arguments.
    assert!(launch(&[])?.is_err());
    assert!(launch(&[pointer])?.is_err());
    assert!(launch(&[(1, 1u32.as_arg())])?.is_err());
    for value in [1u8.as_arg(), 1u64.as_arg(), huge.as_arg()] {
        refused!(
            launch(&[pointer, (1, value)])?,
            ERROR_INVALID_KERNEL_ARGUMENT_SIZE
        );
    }
    for index in [2, 1000, u32::MAX] {
        refused!(
            launch(&[pointer, (1, 1u32.as_arg()), (index, 1u32.as_arg())])?,
            ERROR_INVALID_KERNEL_ARGUMENT_INDEX
        );
    }
    queue.finish()?;
    assert_eq!(data.words()?, [0; 4]);
    Ok(())
}

pub fn threads_launch_one_kernel_with_their_own_arguments(t: &Test) -> Outcome {
    let known = t.ur.launch_style() == LaunchStyle::WithArguments;
    require!(
        known,
        "oneAPI {} passes no arguments with a launch",
        t.ur.release.name
    );
    let (kernel, data) = (t.kernel("iota")?, t.zeroed(Kind::Device, 4 * 50)?);
    on_threads(4, |thread| {
        let queue = t.queue()?;
        for index in 50 * thread..50 * (thread + 1) {
            queue
                .enqueue()
                .launch(&kernel, 1, args![data.at(4 * index), index as u32])?;
        }
        Ok(queue.finish()?)
    })?;
    assert_same(&data.words()?, &iota(200, 0), "four threads");
    Ok(())
}

/// A driver may give a new buffer the handle of a released one.
pub fn an_argument_is_not_mistaken_for_a_released_one(t: &Test) -> Outcome {
    let (queue, kernel) = (t.queue()?, t.kernel("iota")?);
    for words in [4, 64, 4, 1024, 4, 4] {
        let buffer = t.buffer(&vec![0; 4 * words])?;
        queue
            .tracked()
            .launch(&kernel, words, args![buffer, 1u32])?
            .wait()?;
        assert_eq!(to_words(&t.read_buffer(&buffer)?), iota(words, 1));
    }
    Ok(())
}

/// SYCL keeps kernels as long as their context, so the buffer's memory would never come free.
pub fn a_kernel_does_not_keep_a_released_buffer(t: &EachStyle) -> Outcome {
    let (kernel, queue) = (t.kernel("iota")?, t.queue()?);
    let context_users = || t.context.info::<u32>(ur_context_info_t::REFERENCE_COUNT);
    let before = context_users()?;
    let buffer = t.context.buffer(16)?;
    queue.enqueue().launch(&kernel, 4, args![buffer, 1u32])?;
    queue.finish()?;
    assert!(context_users()? > before);
    drop(buffer);
    assert_eq!(context_users()?, before);
    Ok(())
}
