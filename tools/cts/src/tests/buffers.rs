//! Buffers and sub-buffers.

use ur_mem_flags_t as Flags;

use crate::prelude::*;
use crate::support::heap::heap_bytes;

pub fn queries_conform(t: &Test) -> Outcome {
    let origin = t.sub_buffer_alignment()?;
    let buffer = t.context.buffer(origin + 101)?;
    for (buffer, size) in [
        (&buffer.sub_buffer(origin, 33)?, 33),
        (&buffer, origin + 101),
    ] {
        assert_queries_conform(t, buffer, ur_mem_info_t, &[]);
        assert_eq!(buffer.info::<usize>(ur_mem_info_t::SIZE)?, size);
        assert_eq!(
            buffer.info::<ur_context_handle_t>(ur_mem_info_t::CONTEXT)?,
            t.context.raw()
        );
        assert_counts_references(buffer, ur_mem_info_t::REFERENCE_COUNT)?;
        let width = ur_image_info_t::WIDTH;
        refused!(
            returned(|out: *mut usize| call!(
                t.ur,
                urMemImageGetInfo(buffer.raw(), width, 8, out.cast(), null_mut())
            )),
            ERROR_INVALID_MEM_OBJECT | ERROR_UNSUPPORTED_FEATURE
        );
    }
    Ok(())
}

pub fn reads_writes_and_copies_touch_only_their_range(t: &Test) -> Outcome {
    let queue = t.queue()?;
    for (kind, size) in [
        (Kind::Plain, 37),
        (Kind::Host, 37),
        (Kind::Plain, 2 * MIB + 37),
    ] {
        let (before, data) = (noise(1, size + 20), noise(2, size));
        let (first, second) = (t.buffer(&before)?, t.buffer(&before)?);
        let (from, to) = (t.memory(kind, &data)?, t.memory(kind, &before)?);
        queue.enqueue().write(&first, 3, size, &from)?;
        queue
            .enqueue()
            .copy_buffer((&second, 11), (&first, 3), size)?;
        queue.tracked().read(&second, 11, size, to.at(6))?.wait()?;
        assert_same(
            &to.bytes()?,
            &patched(&before, 6, &data),
            ("read", kind, size),
        );
        assert_same(
            &t.read_buffer(&first)?,
            &patched(&before, 3, &data),
            ("write", kind, size),
        );
        assert_same(
            &t.read_buffer(&second)?,
            &patched(&before, 11, &data),
            ("copy", kind, size),
        );
    }
    Ok(())
}

pub fn initial_contents_are_copied_at_creation(t: &Test) -> Outcome {
    for extra in [
        Flags::READ_WRITE,
        Flags::READ_ONLY,
        Flags::READ_WRITE | Flags::ALLOC_HOST_POINTER,
    ] {
        for size in [100, MIB + 100] {
            let data = noise(size, size);
            let host = t.memory(Kind::Plain, &data)?;
            let buffer =
                t.context
                    .buffer_from(Flags::ALLOC_COPY_HOST_POINTER | extra, &host, size)?;
            host.write(&vec![0; size])?;
            assert_same(&t.read_buffer(&buffer)?, &data, (extra, size));
        }
    }
    Ok(())
}

/// The second queue's first use must not upload the initial contents again, nor run before they arrive.
pub fn two_queues_share_the_first_use_of_a_buffer(t: &Test) -> Outcome {
    let (add, queues, data) = (t.kernel("add")?, [t.queue()?, t.queue()?], iota(8, 50));
    let (buffer, outs) = (
        t.buffer(&to_bytes(&data))?,
        [t.zeroed(Kind::Device, 8)?, t.zeroed(Kind::Device, 8)?],
    );
    let mut gate = t.gate()?;
    gate.hold(&queues[0])?;
    gate.open_soon();
    for (queue, out) in queues.iter().zip(&outs) {
        queue.enqueue().launch(
            &add,
            8,
            args![out, Arg::Memory(buffer.raw(), Flags::READ_ONLY), 0u32],
        )?;
    }
    for (queue, out) in queues.iter().zip(&outs).rev() {
        queue.finish()?;
        assert_eq!(out.words()?, data);
    }
    Ok(())
}

pub fn a_buffer_over_host_memory_shows_its_contents_and_returns_results(t: &Test) -> Outcome {
    let (kernel, queue) = (t.kernel("scale")?, t.queue()?);
    // Aligned to a page and not, since a driver may pin one and not the other.
    for misalignment in [0, 4] {
        let (memory, mut expected) = (t.zeroed(Kind::Plain, 2048)?, iota(8, 1));
        let host = Address(memory.at(0).0.next_multiple_of(4096)) + misalignment;
        poke(host, &to_bytes(&expected));
        let buffer =
            t.context
                .buffer_from(Flags::READ_WRITE | Flags::USE_HOST_POINTER, host, 32)?;

        queue.enqueue().launch(&kernel, 8, args![buffer, 1u32])?;
        Step::Scale.model(&mut expected, 0..8, 1);
        let (mapped, ()) =
            queue
                .blocking()
                .map(&buffer, ur_map_flags_t::READ | ur_map_flags_t::WRITE, 8, 24)?;
        assert_eq!(
            (mapped, &to_words(&peek(mapped, 24))[..]),
            (host + 8, &expected[2..])
        );
        poke(mapped, &to_bytes(&[70]));
        expected[2] = 70;
        queue.enqueue().unmap(&buffer, mapped)?;

        queue.enqueue().launch(&kernel, 8, args![buffer, 2u32])?;
        Step::Scale.model(&mut expected, 0..8, 2);
        queue.finish()?;
        assert_eq!(to_words(&t.read_buffer(&buffer)?), expected);
        buffer.release()?;
        // OpenCL promises the host's copy only to a map.
        if t.backend != ur_backend_t::OPENCL {
            assert_same(&to_words(&peek(host, 32)), &expected, "after release");
        }
    }
    Ok(())
}

pub fn a_sub_buffer_is_a_window_on_its_parent(t: &Test) -> Outcome {
    let (queue, origin) = (t.queue()?, t.sub_buffer_alignment()?);
    let mut expected = noise(1, 2 * origin + 200);
    let parent = t.buffer(&expected)?;
    let (low, high) = (
        parent.sub_buffer(origin, 64)?,
        parent.sub_buffer(2 * origin, 128)?,
    );
    assert_same(
        &t.read_buffer(&low)?,
        &expected[origin..][..64],
        "initial contents",
    );

    queue
        .enqueue()
        .launch(&t.kernel("iota")?, 4, args![low, 7u32])?;
    queue.enqueue().fill_buffer(&low, &[1, 2], 20, 6)?;
    queue.enqueue().write(&low, 40, 3, &b"abc"[..])?;
    queue.enqueue().copy_buffer((&high, 5), (&low, 0), 64)?;
    queue
        .enqueue()
        .fill_buffer(&parent, &[8], 2 * origin + 100, 4)?;
    queue.finish()?;
    for (at, bytes) in [
        (0, &to_bytes(&iota(4, 7))[..]),
        (20, &[1, 2, 1, 2, 1, 2]),
        (40, b"abc"),
        (origin + 100, &[8; 4]),
    ] {
        expected = patched(&expected, origin + at, bytes);
    }
    expected.copy_within(origin..origin + 64, 2 * origin + 5);
    assert_same(&t.read_buffer(&parent)?, &expected, "the parent");

    drop(parent);
    assert_same(
        &t.read_buffer(&high)?,
        &expected[2 * origin..][..128],
        "after the parent's release",
    );
    Ok(())
}

pub fn a_buffer_may_be_released_with_work_in_flight(t: &Test) -> Outcome {
    let (queue, other, kernel) = (t.queue()?, t.queue()?, t.kernel("scale")?);
    let (buffer, out, mut gate) = (
        t.buffer(&to_bytes(&[1; 4]))?,
        t.zeroed(Kind::Host, 4)?,
        t.gate()?,
    );
    queue
        .tracked()
        .launch(&kernel, 4, args![buffer, 0u32])?
        .wait()?;
    gate.hold(&queue)?;
    queue.enqueue().launch(&kernel, 4, args![buffer, 1u32])?;
    queue.enqueue().read(&buffer, 0, 16, &out)?;
    gate.open_soon();
    buffer.release()?;
    // If its memory were reused too early, this would land in it.
    let next = t.context.buffer(16)?;
    other.tracked().fill_buffer(&next, &[0xee], 0, 16)?.wait()?;
    queue.finish()?;
    assert_eq!(
        (out.words()?, t.read_buffer(&next)?),
        (vec![10; 4], vec![0xee; 16])
    );
    Ok(())
}

pub fn a_chain_of_properties_is_accepted_and_leaks_nothing(t: &Once) -> Outcome {
    let data = noise(1, 4096);
    let mut location = descriptor!(
        ur_buffer_alloc_location_properties_t,
        BUFFER_ALLOC_LOCATION_PROPERTIES
    );
    let mut channel = descriptor!(ur_buffer_channel_properties_t, BUFFER_CHANNEL_PROPERTIES, pNext: (&raw mut location).cast());
    let properties = descriptor!(ur_buffer_properties_t, BUFFER_PROPERTIES,
        pNext: (&raw mut channel).cast(), pHost: Address::from(&data[..]).ptr());
    let place = descriptor!(ur_usm_alloc_location_desc_t, USM_ALLOC_LOCATION_DESC);
    let usm = descriptor!(ur_usm_desc_t, USM_DESC, pNext: (&raw const place).cast());
    let round = || -> Outcome {
        let (context, flags) = (
            t.context.raw(),
            Flags::READ_WRITE | Flags::ALLOC_COPY_HOST_POINTER,
        );
        let buffer = Buffer::create(t.ur, |out| {
            call!(
                t.ur,
                urMemBufferCreate(context, flags, 4096, &properties, out)
            )
        })?;
        assert_same(&t.read_buffer(&buffer)?, &data, "the contents");
        Ok(t.allocate(Kind::Device, 4096, &usm)?.free()?)
    };
    t.require_usm(Kind::Device)?;
    (0..20).try_for_each(|_| round())?;
    let before = heap_bytes();
    (0..200).try_for_each(|_| round())?;
    let grown = heap_bytes().saturating_sub(before);
    assert!(grown < 200 * 4096 / 2, "the heap grew by {grown} bytes");
    Ok(())
}

/// OpenCL's blocking write promises only that its source has been read.
pub fn a_blocking_write_has_ended_when_it_returns(t: &Test) -> Outcome {
    let (queue, buffer) = (t.queue()?, t.buffer(&[0; 64])?);
    for round in 0..20 {
        let given = noise(round, 64);
        let event = queue
            .blocking()
            .tracked()
            .write(&buffer, 0, 64, &given[..])?;
        assert!(event.is_complete()?);
        assert_same(&t.read_buffer(&buffer)?, &given, round);
    }
    Ok(())
}
