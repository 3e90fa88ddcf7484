//! What all memory objects share: flags, sub-buffers and queries.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use ur_context::Context;
use ur_core::{
    Addr, Error, NativeOwnership, Query, Ref, Result, check_span, ensure, error, native, object,
};
use ur_device::Device;
use ur_sys::{ur_buffer_region_t, ur_mem_flags_t as Flags, ur_mem_info_t, ur_result_t};

use crate::image::shape::Description;
use crate::map::Mappings;
use crate::{gpu, opencl};

/// A buffer, a part of one, or an image.
#[doc(alias = "ur_mem_handle_t")]
pub struct Mem {
    pub native: Native,
    pub context: Ref<Context>,
    /// For a buffer on a GPU. OpenCL's driver keeps its own.
    flags: Flags,
    /// An import from OpenCL has none until it is first needed.
    size: OnceLock<usize>,
    /// The program's memory that it was made over, which maps and the last release bring up to date.
    pub host: Option<Addr>,
    /// For a sub-buffer, the buffer that it is part of.
    pub(crate) parent: Option<Ref<Mem>>,
    pub(crate) mappings: Mappings,
    pub(crate) image: Option<Description>,
    /// The references that the program holds, to it or to its sub-buffers. Once they are gone the
    /// program may free `host`, though a recording still keeps the object.
    users: AtomicU32,
}

object!(Mem, ur_mem_handle_t_, ERROR_INVALID_MEM_OBJECT);

native!(Native {
    Gpu(gpu::Buffer) => gpu,
    GpuImage(Arc<gpu::Image>) => gpu_image,
    OpenCl(opencl::Buffer) => opencl,
});

/// What a command does to a memory object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// The host memory that a buffer is made from, if any.
#[derive(Clone, Copy, Default)]
pub struct HostPointer(pub Option<Addr>);

impl From<Flags> for Access {
    fn from(flags: Flags) -> Self {
        if flags.contains(Flags::READ_ONLY) {
            Self::Read
        } else {
            Self::Write
        }
    }
}

impl Mem {
    #[inline]
    fn new(context: &Ref<Context>, native: Native, size: Option<usize>) -> Self {
        Self {
            native,
            context: context.clone(),
            flags: Flags::READ_WRITE,
            size: size.map_or_else(OnceLock::new, OnceLock::from),
            host: None,
            parent: None,
            mappings: Mappings::default(),
            image: None,
            users: AtomicU32::new(1),
        }
    }

    #[inline]
    pub(crate) fn of_image(
        context: &Ref<Context>,
        native: Native,
        size: Option<usize>,
        image: Description,
        host: Option<Addr>,
    ) -> Ref<Self> {
        let mem = Self {
            host,
            image: Some(image),
            ..Self::new(context, native, size)
        };
        Ref::new(context.backend(), mem)
    }

    #[inline]
    pub(crate) fn size(&self) -> Result<usize> {
        self.size.get().copied().map_or_else(|| self.measure(), Ok)
    }

    #[cold]
    fn measure(&self) -> Result<usize> {
        let native = self.native.opencl()?;
        let size = match &self.image {
            Some(image) => native.check_description(image).map(|()| image.bytes()),
            None => native.size(),
        }?;
        Ok(*self.size.get_or_init(|| size))
    }

    #[doc(alias = "urMemBufferCreate")]
    pub fn new_buffer(
        context: &Ref<Context>,
        flags: Flags,
        size: usize,
        properties: HostPointer,
    ) -> Result<Ref<Self>> {
        let HostPointer(contents) = properties;
        let native = match &context.native {
            ur_context::Native::Gpu(_) => Native::Gpu(gpu::Buffer::new(
                context,
                size,
                contents,
                flags.contains(Flags::USE_HOST_POINTER),
            )?),
            ur_context::Native::OpenCl(_) => {
                Native::OpenCl(opencl::Buffer::new(context, flags, size, contents)?)
            }
        };
        let host = contents.filter(|_| flags.contains(Flags::USE_HOST_POINTER));
        let mem = Self {
            flags,
            host,
            ..Self::new(context, native, Some(size))
        };
        Ok(Ref::new(context.backend(), mem))
    }

    /// On a GPU, the native handle is an address, and the buffer runs to the end of its allocation.
    #[doc(alias = "urMemBufferCreateWithNativeHandle")]
    pub fn import_buffer(
        native_mem: usize,
        context: &Ref<Context>,
        properties: NativeOwnership,
    ) -> Result<Ref<Self>> {
        let (native, size) = match &context.native {
            ur_context::Native::Gpu(_) => {
                gpu::Buffer::import(context, Addr(native_mem), properties)
                    .map(|(buffer, size)| (Native::Gpu(buffer), Some(size)))?
            }
            ur_context::Native::OpenCl(_) => {
                opencl::Buffer::import(context, native_mem, properties)
                    .map(|buffer| (Native::OpenCl(buffer), None))?
            }
        };
        let mem = Self::new(context, native, size);
        Ok(Ref::new(context.backend(), mem))
    }

    #[doc(alias = "urMemBufferPartition")]
    pub fn partition(
        this: &Ref<Self>,
        flags: Flags,
        region: &ur_buffer_region_t,
    ) -> Result<Ref<Self>> {
        this.check_buffer()?;
        ensure!(
            this.parent.is_none(),
            ERROR_INVALID_MEM_OBJECT,
            "a sub-buffer cannot be partitioned"
        );
        check_span(region.origin, region.size, this.size()?)
            .map_err(|error| error.recode(ur_result_t::ERROR_INVALID_BUFFER_SIZE))?;
        let whole = match &this.native {
            Native::OpenCl(buffer) => buffer.access()?,
            _ => this.flags,
        };
        let flags = if flags == Flags::EMPTY { whole } else { flags };
        let widens =
            |own, others| whole.contains(own) && flags.contains(others | Flags::READ_WRITE);
        ensure!(
            !widens(Flags::READ_ONLY, Flags::WRITE_ONLY)
                && !widens(Flags::WRITE_ONLY, Flags::READ_ONLY),
            ERROR_INVALID_VALUE,
            "a sub-buffer cannot allow more access than its buffer"
        );

        let native = match &this.native {
            Native::Gpu(buffer) => Native::Gpu(buffer.part(region.origin)),
            Native::OpenCl(buffer) => {
                Native::OpenCl(buffer.part(flags, region.origin, region.size)?)
            }
            Native::GpuImage(_) => return Err(Error::unsupported()),
        };
        this.users.fetch_add(1, Ordering::Relaxed);
        let part = Self {
            flags,
            host: this.host.map(|host| host + region.origin),
            parent: Some(this.clone()),
            ..Self::new(&this.context, native, Some(region.size))
        };
        Ok(Ref::new(this.backend(), part))
    }

    #[doc(alias = "urMemRetain")]
    pub fn retain(this: &Ref<Self>) -> Result<()> {
        this.users.fetch_add(1, Ordering::Relaxed);
        this.clone().into_handle();
        Ok(())
    }

    #[doc(alias = "urMemRelease")]
    pub fn release(this: Ref<Self>) -> Result<()> {
        Self::lose_user(&this)
    }

    fn lose_user(this: &Ref<Self>) -> Result<()> {
        if this.users.fetch_sub(1, Ordering::AcqRel) != 1 {
            return Ok(());
        }
        match (&this.parent, this.host, &this.native) {
            (Some(parent), ..) => Self::lose_user(parent),
            (None, Some(host), Native::Gpu(buffer)) => buffer.write_back(host, this.count() > 1),
            // No write-back: on a device that shares the host's memory, SYCL may have freed its own.
            (None, _, Native::OpenCl(buffer)) => {
                if this.count() > 1 {
                    buffer.raw.outlive_loan();
                }
                Ok(())
            }
            (None, Some(_), Native::GpuImage(image)) => image.write_back(this),
            (None, None, _) => Ok(()),
        }
    }

    #[doc(alias = "urMemGetNativeHandle")]
    pub fn native_handle(&self, device: Option<&Ref<Device>>) -> Result<usize> {
        let slot = || {
            ensure!(
                device.is_some() || self.context.devices.len() == 1,
                ERROR_INVALID_NULL_HANDLE
            );
            device.map_or(Ok(0), |device| self.context.slot(device))
        };
        match &self.native {
            Native::OpenCl(buffer) => Ok(buffer.raw.native()),
            Native::Gpu(buffer) => Ok(buffer.expose(slot()?)?.0),
            Native::GpuImage(image) => Ok(image.expose(slot()?)?.0),
        }
    }

    #[doc(alias = "urMemGetInfo")]
    pub fn info(&self, name: ur_mem_info_t, query: Query) -> Result<()> {
        match name {
            ur_mem_info_t::SIZE => query.value(self.size()?),
            ur_mem_info_t::CONTEXT => query.handle(&self.context),
            ur_mem_info_t::REFERENCE_COUNT => query.value(self.users.load(Ordering::Relaxed)),
            _ => Err(Error::unknown_query()),
        }
    }

    /// Checks that a command of `context` may use it.
    #[inline]
    pub fn check_context(&self, context: &Ref<Context>) -> Result<()> {
        // GPU contexts on one device are one context to the driver, so buffers cross between them.
        let shared =
            || matches!(self.native, Native::Gpu(_)) && self.context.backend() == context.backend();
        (self.context == *context || shared())
            .then_some(())
            .ok_or_else(|| {
                error!(
                    ERROR_INVALID_CONTEXT,
                    "the memory object belongs to another context"
                )
            })
    }
}
