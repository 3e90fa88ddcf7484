//! Kernels.

use std::ffi::{CStr, CString, c_void};

use opencl_sys::*;
use ur_core::Result;

use super::handle::list;
use super::{Device, Info, Kernel, Platform, Program, Queue, Range, call, create, info};

impl Kernel {
    pub fn new(program: &Program, name: &CStr) -> Result<Self> {
        // SAFETY: the program is alive.
        unsafe { Self::adopt(create!(clCreateKernel(program.raw(), name.as_ptr()))?) }
    }

    pub fn name(&self) -> Result<CString> {
        Ok(CString::new(self.info(CL_KERNEL_FUNCTION_NAME).text()?).unwrap_or_default())
    }

    pub fn argument_count(&self) -> Result<u32> {
        self.info(CL_KERNEL_NUM_ARGS).value()
    }

    pub fn group_info(
        &self,
        device: &Device,
        name: cl_kernel_work_group_info,
    ) -> Info<impl Fn(usize, *mut c_void, *mut usize) -> Result<()>> {
        // SAFETY: the result borrows both handles.
        unsafe { info!(clGetKernelWorkGroupInfo(self.raw(), device.raw(), name)) }
    }

    /// `group` is the query's input, if it takes one. Gives `None` where the device has no answer.
    pub fn sub_group_info(
        &self,
        device: &Device,
        name: cl_kernel_sub_group_info,
        group: &[usize],
    ) -> Result<Option<usize>> {
        if device.version < (2, 1) {
            return Ok(None);
        }
        // SAFETY: the input has the stated size.
        let asked = unsafe {
            info!(clGetKernelSubGroupInfo(
                self.raw(),
                device.raw(),
                name,
                size_of_val(group),
                list(group).cast()
            ))
        };
        match asked.value() {
            Err(error)
                if matches!(error.driver_code(), CL_INVALID_OPERATION | CL_INVALID_VALUE) =>
            {
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// The work-group size that the driver would choose with the arguments as they are set.
    pub fn suggested_group(
        &self,
        platform: &Platform,
        queue: &Queue,
        range: &Range,
    ) -> Result<[usize; 3]> {
        let mut group = [1; 3];
        let dimensions = range.dimensions.min(3) as u32;
        // SAFETY: each array has room for the dimensions.
        unsafe {
            call!(
                platform,
                clGetKernelSuggestedLocalWorkSizeKHR(
                    queue.raw(),
                    self.raw(),
                    dimensions,
                    range.offset.as_ptr(),
                    range.global.as_ptr(),
                    group.as_mut_ptr()
                )
            )
        }?;
        Ok(group)
    }
}
