//! Images on OpenCL, which are memory objects as buffers are.

use ur_context::Context;
use ur_core::host_copy::Boxes;
use ur_core::{Addr, Error, NativeOwnership, Result, ensure};
use ur_driver::opencl::{self as driver, ImageOperand, Step, sys::*};
use ur_queue::opencl::Sink;
use ur_sys::{ur_image_desc_t, ur_image_format_t, ur_mem_flags_t as Flags, ur_mem_type_t as Kind};

use super::buffer::{Buffer, over_storage, storage_alignment};
use crate::image::copy::{End, ImageCopy, extent_of};
use crate::image::shape::{Description, Shape};

impl Buffer {
    /// The image, and the size of its pixels. One whose layout is `known` may get memory of ours.
    pub(crate) fn new_image(
        context: &Context,
        wanted: Flags,
        format: &ur_image_format_t,
        desc: &ur_image_desc_t,
        host: Addr,
        known: Option<Description>,
    ) -> Result<(Self, usize)> {
        let flags = super::flags(wanted, host.0 != 0);
        let native = context.native.opencl()?;
        let placed = known
            .filter(|known| {
                flags & CL_MEM_USE_HOST_PTR == 0 && has_sound_pitches(context, known, desc)
            })
            .and_then(|known| Some((known, storage_alignment(context, known.bytes())?)));
        let image = native.with_room(|| match placed {
            Some((known, alignment)) => Self::with_storage(known.bytes(), alignment, |storage| {
                if let Some(layout) = known.host_layout {
                    let boxes = Boxes {
                        target: (storage, known.packed_from([0; 3])),
                        source: (host, layout),
                        extent: extent_of(known.shape.extent(), known.pixel),
                    };
                    boxes.copy();
                }
                let packed = ur_image_desc_t {
                    rowPitch: 0,
                    slicePitch: 0,
                    ..*desc
                };
                driver::Mem::image(&native.raw, over_storage(flags), format, &packed, storage)
            }),
            None => Ok(Self {
                raw: driver::Mem::image(&native.raw, flags, format, desc, host)?.into(),
                storage: None,
            }),
        })?;
        let pixel = image.raw.image_size(CL_IMAGE_ELEMENT_SIZE)?;
        Ok((image, pixel))
    }

    /// The image, and the size of its pixels, which is asked for only if it is not `known`.
    #[inline]
    pub(crate) fn import_image(
        context: &Context,
        handle: usize,
        known: Option<usize>,
        ownership: NativeOwnership,
    ) -> Result<(Self, usize)> {
        let mut image = Self::import(context, handle, NativeOwnership::Borrowed)?;
        let pixel = known.map_or_else(|| image.raw.image_size(CL_IMAGE_ELEMENT_SIZE), Ok)?;
        image.raw.settle(ownership);
        Ok((image, pixel))
    }

    /// Checks that an imported image is what the program said.
    pub(crate) fn check_description(&self, described: &Description) -> Result<()> {
        let third = if described.shape.is_layered() {
            CL_IMAGE_ARRAY_SIZE
        } else {
            CL_IMAGE_DEPTH
        };
        let [x, y, z] = described.shape.extent();
        for (name, size) in [
            (CL_IMAGE_WIDTH, x),
            (CL_IMAGE_HEIGHT, y),
            (third, z),
            (CL_IMAGE_ELEMENT_SIZE, described.pixel),
        ] {
            ensure!(
                self.raw.image_size(name)?.max(1) == size,
                ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "the native image has another size or format than it was imported with"
            );
        }
        Ok(())
    }
}

/// Any other pitches are for the driver to judge, which must then see them.
fn has_sound_pitches(context: &Context, image: &Description, desc: &ur_image_desc_t) -> bool {
    let Some(layout) = image.host_layout else {
        return (desc.rowPitch, desc.slicePitch) == (0, 0);
    };
    let end = layout.end(extent_of(image.shape.extent(), image.pixel));
    layout.row_pitch.is_multiple_of(image.pixel)
        && layout.slice_pitch.is_multiple_of(layout.row_pitch)
        && end.is_ok_and(|end| storage_alignment(context, end).is_some())
}

/// Checks that some device has such an image. Drivers differ in how they refuse one.
pub(crate) fn check_image(context: &Context, shape: &Shape) -> Result<()> {
    let limits = match shape.kind {
        Kind::IMAGE3D => [
            CL_DEVICE_IMAGE3D_MAX_WIDTH,
            CL_DEVICE_IMAGE3D_MAX_HEIGHT,
            CL_DEVICE_IMAGE3D_MAX_DEPTH,
        ],
        _ => [
            CL_DEVICE_IMAGE2D_MAX_WIDTH,
            CL_DEVICE_IMAGE2D_MAX_HEIGHT,
            CL_DEVICE_IMAGE_MAX_ARRAY_SIZE,
        ],
    };
    let mut refusal = Error::unsupported();
    for device in &context.devices {
        let raw = &device.native.opencl()?.raw;
        if raw.info(CL_DEVICE_IMAGE_SUPPORT).flag()? {
            let [x, y, z] = limits.map(|name| raw.info(name).value());
            match shape.check_within([x?, y?, z?]) {
                Ok(()) => return Ok(()),
                Err(error) => refusal = error,
            }
        }
    }
    Err(refusal)
}

/// Coordinates as OpenCL takes them, which has the layer of a 1D array second.
fn axes(shape: &Shape, [x, y, z]: [usize; 3]) -> [usize; 3] {
    if shape.kind == Kind::IMAGE1D_ARRAY {
        [x, z, y]
    } else {
        [x, y, z]
    }
}

/// `shape` is that of an image in the copy.
fn operand<'a>(end: &'a End, shape: &Shape) -> Result<ImageOperand<'a>> {
    Ok(match end {
        End::Image { image, origin } => ImageOperand::Image {
            image: &image.native.opencl()?.raw,
            origin: axes(&image.description()?.shape, *origin),
        },
        End::Linear { start, layout } => {
            let (row_pitch, slice_pitch) = match shape.kind {
                Kind::IMAGE1D | Kind::IMAGE2D => (layout.row_pitch, 0),
                // Drivers differ on which pitch leads to the next layer.
                Kind::IMAGE1D_ARRAY => (layout.slice_pitch, layout.slice_pitch),
                _ => (layout.row_pitch, layout.slice_pitch),
            };
            ImageOperand::Linear {
                start: *start + layout.offset,
                row_pitch,
                slice_pitch,
            }
        }
        End::Array { .. } => return Err(Error::unsupported()),
    })
}

pub(crate) fn copy_image(copy: &ImageCopy, sink: &mut dyn Sink) -> Result<()> {
    let shape = match (&copy.target, &copy.source) {
        (End::Image { image, .. }, _) | (_, End::Image { image, .. }) => image.description()?.shape,
        _ => return Err(Error::unsupported()),
    };
    let target = operand(&copy.target, &shape)?;
    let source = operand(&copy.source, &shape)?;
    sink.step(Step::Other {
        can_block: matches!(copy.target, End::Linear { .. }),
        enqueue: &|call| call.copy_image(target, source, axes(&shape, copy.region)),
    })
}
