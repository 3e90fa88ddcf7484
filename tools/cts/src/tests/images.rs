//! Images that are memory objects, and samplers.

use crate::prelude::*;
use crate::support::images::*;

const SHAPES: [(Geometry, [usize; 3]); 5] = [
    (Geometry::IMAGE1D, [37, 1, 1]),
    (Geometry::IMAGE2D, [13, 7, 1]),
    (Geometry::IMAGE3D, [9, 5, 4]),
    (Geometry::IMAGE1D_ARRAY, [11, 6, 1]),
    (Geometry::IMAGE2D_ARRAY, [7, 5, 3]),
];

const FORMATS: [(Order, Type); 5] = [
    (Order::R, Type::UNORM_INT8),
    (Order::RG, Type::SIGNED_INT8),
    (Order::RGBA, Type::UNSIGNED_INT8),
    (Order::RGBA, Type::HALF_FLOAT),
    (Order::RGBA, Type::UNSIGNED_INT32),
];

fn pictures() -> impl Iterator<Item = Picture> {
    SHAPES.into_iter().flat_map(|(geometry, size)| {
        FORMATS.map(|(order, kind)| Picture {
            geometry,
            size,
            order,
            kind,
        })
    })
}

fn small() -> Picture {
    Picture::flat(8, 4, Order::RGBA, Type::UNSIGNED_INT8)
}

/// A box that touches no edge where the image is thick enough: its origin and size.
fn inner(picture: Picture) -> ([usize; 3], [usize; 3]) {
    (
        picture.size.map(|size| usize::from(size > 1)),
        picture.size.map(|size| size.saturating_sub(2).max(1)),
    )
}

pub fn boxes_move_to_and_from_padded_memory(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        for (index, picture) in pictures().enumerate() {
            let mut model = noise(index, picture.bytes());
            let Some(image) = t.try_picture(picture, &model)? else {
                continue;
            };
            let (origin, size) = inner(picture);
            let row = (size[0] + 3) * picture.pixel();
            // Every other slice pitch is no whole number of rows.
            let slice = row * (size[1] + 1) + index % 2 * picture.pixel();
            let (row_pitch, slice_pitch, strides) = match picture.geometry {
                Geometry::IMAGE1D | Geometry::IMAGE2D => (row, 0, [picture.pixel(), row, 0]),
                Geometry::IMAGE1D_ARRAY => (row, 2 * row, [picture.pixel(), 2 * row, 0]),
                _ => (row, slice, [picture.pixel(), row, slice]),
            };
            let (at, extent, length) = (offset(origin), region(size), 2 * slice * size[2]);

            let mut given = noise(index + 100, length);
            let from = given.as_mut_ptr().cast();
            enqueue!(
                queue.enqueue(),
                urEnqueueMemImageWrite(
                    image.raw(),
                    false,
                    at,
                    extent,
                    row_pitch,
                    slice_pitch,
                    from
                )
            )?;
            let mut seen = noise(index + 200, length);
            let (mut expected, to) = (seen.clone(), seen.as_mut_ptr().cast());
            enqueue!(
                queue.enqueue(),
                urEnqueueMemImageRead(image.raw(), true, at, extent, row_pitch, slice_pitch, to)
            )?;

            model_copy(
                (&mut expected, [0; 3], strides),
                (&given, [0; 3], strides),
                size,
            );
            assert_same(&seen, &expected, picture);
            model_copy(
                (&mut model, origin, picture.strides()),
                (&given, [0; 3], strides),
                size,
            );
            assert_same(&t.read_picture(picture, &image)?, &model, picture);
        }
        Ok(())
    })
}

pub fn boxes_move_between_images(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        for (index, picture) in pictures().enumerate() {
            let (given, mut model) = (
                noise(index, picture.bytes()),
                noise(index + 100, picture.bytes()),
            );
            let (Some(from), Some(to)) = (
                t.try_picture(picture, &given)?,
                t.try_picture(picture, &model)?,
            ) else {
                continue;
            };
            let (origin, size) = inner(picture);
            let moved = origin.map(|each| 2 * each);
            enqueue!(
                queue.tracked(),
                urEnqueueMemImageCopy(
                    from.raw(),
                    to.raw(),
                    offset(origin),
                    offset(moved),
                    region(size)
                )
            )?
            .wait()?;
            model_copy(
                (&mut model, moved, picture.strides()),
                (&given, origin, picture.strides()),
                size,
            );
            assert_same(&t.read_picture(picture, &to)?, &model, picture);
        }
        Ok(())
    })
}

pub fn a_large_image_makes_the_round_trip(t: &Test) -> Outcome {
    let picture = Picture::flat(1021, 769, Order::RGBA, Type::UNSIGNED_INT8);
    let given = noise(1, picture.bytes());
    assert_same(
        &t.read_picture(picture, &t.picture(picture, &given)?)?,
        &given,
        "3 MiB",
    );
    Ok(())
}

pub fn the_last_release_updates_the_host_memory(t: &Test) -> Outcome {
    t.require_images()?;
    let (picture, pitch) = (small(), 48);
    let strides = [4, pitch, 0];
    let mut host = noise(1, 4 * pitch);
    let mut expected = host.clone();
    let desc = ur_image_desc_t {
        rowPitch: pitch,
        ..picture.desc()
    };
    let image = t.create_image(
        picture.format(),
        desc,
        ur_mem_flags_t::USE_HOST_POINTER,
        (&mut host[..]).into(),
    )?;
    let mut packed = vec![0; picture.bytes()];
    model_copy(
        (&mut packed, [0; 3], picture.strides()),
        (&expected, [0; 3], strides),
        picture.size,
    );
    assert_same(&t.read_picture(picture, &image)?, &packed, "first contents");

    let (queue, mut given) = (t.queue()?, noise(2, picture.bytes()));
    let (size, from) = (region(picture.size), given.as_mut_ptr().cast());
    enqueue!(
        queue.enqueue(),
        urEnqueueMemImageWrite(image.raw(), true, offset([0; 3]), size, 0, 0, from)
    )?;
    image.release()?;
    model_copy(
        (&mut expected, [0; 3], strides),
        (&given, [0; 3], picture.strides()),
        picture.size,
    );
    // OpenCL promises the host's copy only to a map.
    if t.backend != ur_backend_t::OPENCL {
        assert_same(&host, &expected, "after the release");
    }
    Ok(())
}

pub fn queries_describe_each_kind(t: &Test) -> Outcome {
    use ur_image_info_t as Info;
    for (geometry, size) in SHAPES {
        let picture = Picture {
            geometry,
            size,
            ..small()
        };
        t.require_images()?;
        if !t.has_geometry(geometry)? {
            continue;
        }
        let (image, desc) = (
            t.picture(picture, &noise(0, picture.bytes()))?,
            picture.desc(),
        );
        let about = queries(|name, size, value, size_out| {
            call!(
                t.ur,
                urMemImageGetInfo(image.raw(), name, size, value, size_out)
            )
        });
        let names = [
            Info::WIDTH,
            Info::HEIGHT,
            Info::DEPTH,
            Info::ARRAY_SIZE,
            Info::ELEMENT_SIZE,
        ];
        for (name, expected) in
            names
                .into_iter()
                .zip([desc.width, desc.height, desc.depth, desc.arraySize, 4])
        {
            assert_eq!(
                about.info::<usize>(name)?,
                expected,
                "{name:?} of {picture:?}"
            );
        }
        let format: ur_image_format_t = about.info(Info::FORMAT)?;
        assert_eq!(
            (format.channelOrder, format.channelType),
            (picture.order, picture.kind)
        );
        assert_eq!(image.info::<usize>(ur_mem_info_t::SIZE)?, picture.bytes());
    }
    Ok(())
}

pub fn bad_input_is_refused(t: &Test) -> Outcome {
    let (picture, queue) = (small(), t.queue()?);
    let mut bytes = noise(0, picture.bytes());
    let (image, buffer) = (t.picture(picture, &bytes)?, t.buffer(&bytes)?);
    let other = t.picture(
        Picture {
            kind: Type::SIGNED_INT8,
            ..picture
        },
        &bytes,
    )?;
    let (zero, whole, host) = (
        offset([0; 3]),
        region(picture.size),
        bytes.as_mut_ptr().cast(),
    );
    let read = |from: &Buffer, origin, pitch| {
        enqueue!(
            queue.enqueue(),
            urEnqueueMemImageRead(from.raw(), true, offset(origin), whole, pitch, 0, host)
        )
    };
    for origin in [[1, 0, 0], [0, 1, 0], [0, 0, 1], [usize::MAX, 0, 0]] {
        refused!(read(&image, origin, 0), ERROR_INVALID_SIZE);
    }
    refused!(read(&image, [0; 3], 31), ERROR_INVALID_SIZE);
    refused!(read(&buffer, [0; 3], 0), ERROR_INVALID_MEM_OBJECT);
    refused!(
        queue.blocking().read(&image, 0, 4, &mut [0u8; 4][..]),
        ERROR_INVALID_MEM_OBJECT
    );
    refused!(image.sub_buffer(0, 4), ERROR_INVALID_MEM_OBJECT);
    refused!(
        enqueue!(
            queue.enqueue(),
            urEnqueueMemImageCopy(image.raw(), other.raw(), zero, zero, whole)
        ),
        ERROR_INVALID_MEM_OBJECT
    );

    let create = |picture: Picture| {
        t.create_image(
            picture.format(),
            picture.desc(),
            ur_mem_flags_t::EMPTY,
            Address::NULL,
        )
    };
    let widest: usize = t.device.info(ur_device_info_t::IMAGE2D_MAX_WIDTH)?;
    for width in [0, widest + 1, usize::MAX] {
        refused!(
            create(Picture {
                size: [width, 1, 1],
                ..picture
            }),
            ERROR_INVALID_IMAGE_SIZE
        );
    }
    refused!(
        create(Picture {
            order: Order::RGB,
            ..picture
        }),
        ERROR_UNSUPPORTED_IMAGE_FORMAT
    );
    assert_same(
        &t.read_picture(picture, &image)?,
        &noise(0, picture.bytes()),
        "afterwards",
    );
    Ok(())
}

pub fn a_slice_pitch_beyond_all_memory_is_refused(t: &Test) -> Outcome {
    require!(
        t.backend == ur_backend_t::OPENCL,
        "it concerns the OpenCL back end"
    );
    t.require_images()?;
    let picture = Picture {
        geometry: Geometry::IMAGE3D,
        size: [4, 4, 3],
        ..small()
    };
    let (host, flags) = ([0u8; 192], ur_mem_flags_t::ALLOC_COPY_HOST_POINTER);
    for slice_pitch in [usize::MAX / 2, usize::MAX] {
        let desc = ur_image_desc_t {
            rowPitch: 16,
            slicePitch: slice_pitch,
            ..picture.desc()
        };
        let image = t.create_image(picture.format(), desc, flags, host[..].into());
        assert!(image.is_err(), "{slice_pitch}");
    }
    Ok(())
}

pub fn a_native_handle_shares_the_pixels(t: &Test) -> Outcome {
    let (picture, given) = (small(), noise(3, small().bytes()));
    let image = t.picture(picture, &given)?;
    let native =
        returned(|out| call!(t.ur, urMemGetNativeHandle(image.raw(), t.device.raw(), out)))?;
    let import = |picture: Picture| {
        let (context, format, desc) = (t.context.raw(), picture.format(), picture.desc());
        Buffer::create(t.ur, |out| {
            call!(
                t.ur,
                urMemImageCreateWithNativeHandle(native, context, &format, &desc, null(), out)
            )
        })
    };
    assert_same(
        &t.read_picture(picture, &import(picture)?)?,
        &given,
        "imported",
    );
    let wider = import(Picture {
        size: [9, 4, 1],
        ..picture
    });
    if t.backend == ur_backend_t::OPENCL {
        refused!(
            wider?.info::<usize>(ur_mem_info_t::SIZE),
            ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR
        );
    } else {
        refused!(wider, ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    }
    assert_same(
        &t.read_picture(picture, &image)?,
        &given,
        "after the borrower is gone",
    );
    Ok(())
}

pub fn a_released_image_serves_its_queued_commands(t: &Test) -> Outcome {
    let (picture, given, queue) = (small(), noise(4, small().bytes()), t.queue()?);
    let (from, to) = (
        t.picture(picture, &given)?,
        t.picture(picture, &noise(5, given.len()))?,
    );
    let (zero, whole, mut gate) = (offset([0; 3]), region(picture.size), t.gate()?);
    gate.hold(&queue)?;
    enqueue!(
        queue.enqueue(),
        urEnqueueMemImageCopy(from.raw(), to.raw(), zero, zero, whole)
    )?;
    from.release()?;
    gate.open();
    queue.finish()?;
    assert_same(&t.read_picture(picture, &to)?, &given, "the copy");
    Ok(())
}

pub fn an_image_follows_its_users(t: &Once) -> Outcome {
    let [own, peer] = t.pair()?;
    peer.require_images()?;
    let (picture, queues) = (small(), [own.queue()?, peer.queue()?]);
    let mut model = noise(0, picture.bytes());
    let image = own.picture(picture, &model)?;
    let mut last = None;
    let mut rows: Vec<_> = (1..12).map(|turn| noise(turn, 32)).collect();
    for (turn, row) in rows.iter_mut().enumerate() {
        model = patched(&model, turn % 4 * 32, row);
        let (at, size, from) = (
            offset([0, turn % 4, 0]),
            region([8, 1, 1]),
            row.as_mut_ptr().cast(),
        );
        let command = queues[turn % 3 % 2].after(&last).tracked();
        last = Some(enqueue!(
            command,
            urEnqueueMemImageWrite(image.raw(), false, at, size, 0, 0, from)
        )?);
    }
    Event::wait_all(&last)?;
    for side in [&own, &peer] {
        assert_same(&side.read_picture(picture, &image)?, &model, &side.device);
    }
    Ok(())
}

pub fn a_sampler_keeps_its_modes_through_a_native_handle(t: &Test) -> Outcome {
    use ur_sampler_info_t as Info;
    t.require_images()?;
    let context = t.context.raw();
    for (normalized, addressing, filter) in [
        (false, Addressing::NONE, Filter::NEAREST),
        (false, Addressing::CLAMP, Filter::LINEAR),
        (true, Addressing::MIRRORED_REPEAT, Filter::NEAREST),
    ] {
        let desc = sampler_desc(normalized, addressing, filter);
        let made = returned(|out| call!(t.ur, urSamplerCreate(context, &desc, out)))?;
        let native = returned(|out| call!(t.ur, urSamplerGetNativeHandle(made, out)))?;
        let imported = returned(|out| {
            call!(
                t.ur,
                urSamplerCreateWithNativeHandle(native, context, null(), out)
            )
        })?;
        for sampler in [imported, made] {
            let about = queries(|name, size, value, size_out| {
                call!(t.ur, urSamplerGetInfo(sampler, name, size, value, size_out))
            });
            assert_eq!(about.flag(Info::NORMALIZED_COORDS)?, normalized);
            assert_eq!(about.info::<Addressing>(Info::ADDRESSING_MODE)?, addressing);
            assert_eq!(about.info::<Filter>(Info::FILTER_MODE)?, filter);
            assert_eq!(about.info::<ur_context_handle_t>(Info::CONTEXT)?, context);
            call!(t.ur, urSamplerRelease(sampler))?;
        }
    }
    Ok(())
}
