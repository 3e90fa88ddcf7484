//! UR objects made again from their native handles, which stay the originals'.

use std::ptr::null;

use anyhow::Result;
use ur_client::{Context, Queries, call, descriptor};
use ur_sys::*;

use super::{
    Buffer, BufferInfo, Image, ImageInfo, Kernel, KernelInfo, Owned,
    ur::{Ur, created, explain, image_of, ur},
};

fn native(get: impl FnOnce(&mut usize) -> Result<()>) -> Result<usize> {
    let mut handle = 0;
    get(&mut handle).map(|()| handle)
}

impl Ur {
    pub fn context_again(&self) -> Result<Context> {
        let handle = native(|out| ur!(self.urContextGetNativeHandle(self.context.raw(), out)))?;
        let device = self.device.raw();
        let borrowed = descriptor!(ur_context_native_properties_t, CONTEXT_NATIVE_PROPERTIES);
        let again = Context::create(self.library, |out| {
            call!(
                self.library,
                urContextCreateWithNativeHandle(
                    handle,
                    self.adapter.raw(),
                    1,
                    &device,
                    &borrowed,
                    out
                )
            )
        })
        .map_err(explain)?;
        anyhow::ensure!(
            again.info::<ur_device_handle_t>(ur_context_info_t::DEVICES)? == device,
            "wrong result: the context has another device"
        );
        Ok(again)
    }

    pub fn kernel_again(&'static self, kernel: &Kernel) -> Result<Kernel> {
        let handle = native(|out| ur!(self.urKernelGetNativeHandle(kernel.raw(), out)))?;
        let (context, program) = (self.context.raw(), self.program.raw());
        let again = created(|out| {
            ur!(self.urKernelCreateWithNativeHandle(handle, context, program, null(), out))
        })?;
        Ok(Owned::new(self, again, KernelInfo))
    }

    fn native_memory(&self, memory: ur_mem_handle_t) -> Result<usize> {
        native(|out| ur!(self.urMemGetNativeHandle(memory, self.device.raw(), out)))
    }

    pub fn buffer_again(&'static self, buffer: &Buffer) -> Result<Buffer> {
        let (handle, bytes) = (self.native_memory(buffer.raw())?, buffer.info.bytes);
        let again = created(|out| {
            ur!(self.urMemBufferCreateWithNativeHandle(handle, self.context.raw(), null(), out))
        })?;
        Ok(Owned::new(self, again, BufferInfo { bytes }))
    }

    pub fn image_again(&'static self, image: &Image) -> Result<Image> {
        let (handle, side) = (self.native_memory(image.raw())?, image.info.side);
        let (context, (format, shape)) = (self.context.raw(), image_of(side));
        let again = created(|out| {
            ur!(self.urMemImageCreateWithNativeHandle(
                handle,
                context,
                &format,
                &shape,
                null(),
                out
            ))
        })?;
        Ok(Owned::new(self, again, ImageInfo { side }))
    }
}
