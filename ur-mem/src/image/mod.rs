//! Images that are memory objects: making them, asking about them and copying them.

pub(crate) mod copy;
pub(crate) mod format;
pub(crate) mod shape;

use ur_context::Context;
use ur_core::{Addr, Layout, NativeOwnership, Query, Ref, Result, ensure, error};
use ur_event::Enqueue;
use ur_sys::{
    ur_command_t, ur_image_desc_t, ur_image_format_t, ur_image_info_t, ur_mem_flags_t as Flags,
    ur_mem_type_t, ur_rect_offset_t as Origin, ur_rect_region_t as Region,
};

use crate::opencl::shortcut;
use crate::{Mem, Native, gpu, opencl};
use copy::{End, ImageCopy, check_region, extent_of};
use format::Format;
use shape::{Description, Shape};

impl Description {
    pub(crate) fn new(shape: Shape, format: ur_image_format_t, pixel: usize) -> Self {
        Self {
            shape,
            format,
            pixel,
            levels: 0,
            host_layout: None,
        }
    }

    pub(crate) fn of(format: &Format, shape: Shape) -> Self {
        Self::new(shape, format.stated, format.bytes())
    }

    /// Coordinates as [`Shape`] orders them. A call gives the layer of a 1D array second.
    fn axes(&self, [x, y, z]: [u64; 3]) -> [usize; 3] {
        match self.shape.kind {
            ur_mem_type_t::IMAGE1D_ARRAY => [x, z, y],
            _ => [x, y, z],
        }
        .map(|coordinate| coordinate as usize)
    }

    fn region(&self, region: Region) -> [usize; 3] {
        self.axes([region.width, region.height, region.depth])
    }

    /// Where a box starts in the image, if its rows and slices follow each other with no gap.
    pub(crate) fn packed_from(&self, [x, y, z]: [usize; 3]) -> Layout {
        let [width, height, _] = self.shape.extent();
        let row_pitch = width * self.pixel;
        Layout {
            offset: x * self.pixel + (y + z * height) * row_pitch,
            row_pitch,
            slice_pitch: height * row_pitch,
        }
    }

    fn layout(&self, region: [usize; 3], row_pitch: usize, slice_pitch: usize) -> Result<Layout> {
        // A pitch means nothing where the image has no slices.
        let slice_pitch = if self.shape.size[2] == 0 {
            0
        } else {
            slice_pitch
        };
        Layout::new(
            Origin::default(),
            row_pitch,
            slice_pitch,
            extent_of(region, self.pixel),
        )
    }
}

impl Mem {
    pub(crate) fn description(&self) -> Result<&Description> {
        let description = self.image.as_ref();
        let description = description
            .ok_or_else(|| error!(ERROR_INVALID_MEM_OBJECT, "a buffer is given as an image"))?;
        // An imported image has a size once its description has been checked.
        self.size().map(|_| description)
    }

    /// Checks that it is not an image.
    #[inline]
    pub fn check_buffer(&self) -> Result<()> {
        ensure!(
            self.image.is_none(),
            ERROR_INVALID_MEM_OBJECT,
            "an image is given as a buffer"
        );
        Ok(())
    }
}

#[doc(alias = "urMemImageCreate")]
pub fn create(
    context: &Ref<Context>,
    flags: Flags,
    image_format: &ur_image_format_t,
    image_desc: &ur_image_desc_t,
    host: Addr,
) -> Result<Ref<Mem>> {
    let shape = Shape::new(image_desc)?;
    let describe = |pixel| -> Result<_> {
        let mut description = Description::new(shape, *image_format, pixel);
        let (row_pitch, slice_pitch) = (image_desc.rowPitch, image_desc.slicePitch);
        let layout =
            (host.0 != 0).then(|| description.layout(shape.extent(), row_pitch, slice_pitch));
        description.host_layout = layout.transpose()?;
        Ok(description)
    };
    let (native, description) = match &context.native {
        ur_context::Native::Gpu(_) => {
            require_images(context)?;
            let format = Format::new(image_format)?;
            let description = describe(format.bytes())?;
            let contents = description.host_layout.map(|layout| (host, layout));
            let image = gpu::Image::new(context, shape, format, contents)?;
            (Native::GpuImage(image.into()), description)
        }
        ur_context::Native::OpenCl(_) => {
            opencl::check_image(context, &shape)?;
            let plain = Format::plain(image_format).and_then(|format| describe(format.bytes()));
            let (image, pixel) = opencl::Buffer::new_image(
                context,
                flags,
                image_format,
                image_desc,
                host,
                plain.ok(),
            )?;
            (Native::OpenCl(image), describe(pixel)?)
        }
    };
    let host = flags.contains(Flags::USE_HOST_POINTER).then_some(host);
    let size = Some(description.bytes());
    Ok(Mem::of_image(context, native, size, description, host))
}

fn require_images(context: &Ref<Context>) -> Result<()> {
    ensure!(
        context.devices[0].native.gpu()?.has_images(),
        ERROR_UNSUPPORTED_FEATURE
    );
    Ok(())
}

/// For an image over the program's memory, the copy that brings that memory up to date.
pub(crate) fn fetch(mem: &Ref<Mem>) -> Option<ImageCopy> {
    let description = mem.image.as_ref()?;
    Some(ImageCopy {
        target: End::Linear {
            start: mem.host?,
            layout: description.host_layout?,
        },
        source: End::Image {
            image: mem.clone(),
            origin: [0; 3],
        },
        region: description.shape.extent(),
        pixel: description.pixel,
    })
}

/// On a GPU, the native handle is an array on the context's first device.
#[doc(alias = "urMemImageCreateWithNativeHandle")]
pub fn import(
    native_mem: usize,
    context: &Ref<Context>,
    image_format: &ur_image_format_t,
    image_desc: &ur_image_desc_t,
    properties: NativeOwnership,
) -> Result<Ref<Mem>> {
    ensure!(native_mem != 0, ERROR_INVALID_NULL_HANDLE);
    let shape = Shape::new(image_desc)?;
    let describe = |pixel| Description::new(shape, *image_format, pixel);
    let (native, size, description) = match &context.native {
        ur_context::Native::Gpu(_) => {
            require_images(context)?;
            let format = Format::new(image_format)?;
            let description = describe(format.bytes());
            let image = gpu::Image::import(context, shape, format, Addr(native_mem), properties)?;
            let size = Some(description.bytes());
            (Native::GpuImage(image.into()), size, description)
        }
        ur_context::Native::OpenCl(_) => {
            let known = Format::plain(image_format).map(|format| format.bytes());
            let (image, pixel) =
                opencl::Buffer::import_image(context, native_mem, known.ok(), properties)?;
            (Native::OpenCl(image), None, describe(pixel))
        }
    };
    Ok(Mem::of_image(context, native, size, description, None))
}

#[doc(alias = "urMemImageGetInfo")]
pub fn info(memory: &Ref<Mem>, name: ur_image_info_t, query: Query) -> Result<()> {
    memory.description()?.info(name, query)
}

/// An image's end of a copy on `context`.
fn end(
    context: &Ref<Context>,
    image: &Ref<Mem>,
    origin: Origin,
    region: [usize; 3],
) -> Result<End> {
    image.check_context(context)?;
    let description = image.description()?;
    let origin = description.axes([origin.x, origin.y, origin.z]);
    check_region(origin, region, description.shape.extent())?;
    let image = image.clone();
    Ok(End::Image { image, origin })
}

/// The copy from an image to the program's memory.
fn download(
    context: &Ref<Context>,
    (image, origin): (&Ref<Mem>, Origin),
    (start, row_pitch, slice_pitch): (Addr, usize, usize),
    region: Region,
) -> Result<ImageCopy> {
    let description = image.description()?;
    let (region, pixel) = (description.region(region), description.pixel);
    let source = end(context, image, origin, region)?;
    let layout = description.layout(region, row_pitch, slice_pitch)?;
    let target = End::linear(context, start, layout, extent_of(region, pixel))?;
    Ok(ImageCopy {
        target,
        source,
        region,
        pixel,
    })
}

#[doc(alias = "urEnqueueMemImageRead")]
pub fn read(
    enqueue: Enqueue,
    image: &Ref<Mem>,
    blocking: bool,
    origin: Origin,
    region: Region,
    row_pitch: usize,
    slice_pitch: usize,
    dst: Addr,
) -> Result<()> {
    let copy = download(
        &enqueue.queue.context,
        (image, origin),
        (dst, row_pitch, slice_pitch),
        region,
    )?;
    shortcut::submit(enqueue, blocking, ur_command_t::MEM_IMAGE_READ, &copy)
}

#[doc(alias = "urEnqueueMemImageWrite")]
pub fn write(
    enqueue: Enqueue,
    image: &Ref<Mem>,
    blocking: bool,
    origin: Origin,
    region: Region,
    row_pitch: usize,
    slice_pitch: usize,
    src: Addr,
) -> Result<()> {
    let mut copy = download(
        &enqueue.queue.context,
        (image, origin),
        (src, row_pitch, slice_pitch),
        region,
    )?;
    std::mem::swap(&mut copy.target, &mut copy.source);
    shortcut::submit(enqueue, blocking, ur_command_t::MEM_IMAGE_WRITE, &copy)
}

#[doc(alias = "urEnqueueMemImageCopy")]
pub fn copy_between(
    enqueue: Enqueue,
    image_src: &Ref<Mem>,
    image_dst: &Ref<Mem>,
    src_origin: Origin,
    dst_origin: Origin,
    region: Region,
) -> Result<()> {
    let (from, to) = (image_src.description()?, image_dst.description()?);
    let format = |of: &Description| (of.format.channelOrder, of.format.channelType);
    ensure!(
        format(from) == format(to),
        ERROR_INVALID_MEM_OBJECT,
        "the images have different formats"
    );
    ensure!(
        from.region(region) == to.region(region),
        ERROR_INVALID_SIZE,
        "the layers of a 1D array are not the rows of another kind of image"
    );
    let (context, region) = (&enqueue.queue.context, from.region(region));
    let copy = ImageCopy {
        target: end(context, image_dst, dst_origin, region)?,
        source: end(context, image_src, src_origin, region)?,
        region,
        pixel: from.pixel,
    };
    shortcut::submit(enqueue, false, ur_command_t::MEM_IMAGE_COPY, &copy)
}
