//! Who holds the references to an OpenCL memory object or kernel that the program hands in.

use super::native_handles::import_buffer;
use crate::prelude::*;
use crate::support::opencl;
use crate::support::recordings::{CHAINED, run_now};

const WORDS: usize = 64;
const CL_MEM_READ_WRITE: u64 = 1;
const CL_MEM_READ_ONLY: u64 = 4;

/// The functions of one type of object, and its query for the reference count.
struct Class(&'static str, u32);

const MEM: Class = Class("MemObject", 0x1105);
const KERNEL: Class = Class("Kernel", 0x1192);

/// A reference of the test's own.
struct Native(usize, Class);

impl Native {
    fn buffer(t: &Test, flags: u64) -> Outcome<Self> {
        type Create = unsafe extern "C" fn(usize, u64, usize, usize, usize) -> usize;
        require!(
            t.backend == ur_backend_t::OPENCL,
            "it concerns the OpenCL back end"
        );
        let context = returned(|out| call!(t.ur, urContextGetNativeHandle(t.context.raw(), out)))?;
        // SAFETY: the function has this type, and the context is alive.
        let made = unsafe {
            opencl::function::<Create>("clCreateBuffer")?(context, flags, 4 * WORDS, 0, 0)
        };
        Ok(Self(made, MEM))
    }

    fn kernel(t: &Test, name: &str) -> Outcome<Self> {
        type Create = unsafe extern "C" fn(usize, *const std::ffi::c_char, usize) -> usize;
        let program = t.program()?.raw();
        let program = returned(|out| call!(t.ur, urProgramGetNativeHandle(program, out)))?;
        let name = kernel_name(name);
        // SAFETY: the function has this type, and the program is alive.
        let made =
            unsafe { opencl::function::<Create>("clCreateKernel")?(program, name.as_ptr(), 0) };
        Ok(Self(made, KERNEL))
    }

    fn references(&self) -> Outcome<u32> {
        type Ask = unsafe extern "C" fn(usize, u32, usize, *mut u32, usize) -> i32;
        let (Self(handle, Class(class, name)), mut count) = (self, 0);
        // SAFETY: the function has this type, and the object is alive.
        let code = unsafe {
            opencl::function::<Ask>(&format!("clGet{class}Info"))?(*handle, *name, 4, &mut count, 0)
        };
        assert_eq!(code, 0);
        Ok(count)
    }

    /// `verb` is `Retain` or `Release`.
    fn count(&self, verb: &str) -> Outcome {
        type Change = unsafe extern "C" fn(usize) -> i32;
        let Self(handle, Class(class, _)) = self;
        // SAFETY: the function has this type, and the object is alive.
        let code = unsafe { opencl::function::<Change>(&format!("cl{verb}{class}"))?(*handle) };
        assert_eq!(code, 0);
        Ok(())
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        _ = self.count("Release");
    }
}

fn import_kernel(t: &Test, native: &Native, owned: bool) -> Outcome<Kernel> {
    let properties = descriptor!(ur_kernel_native_properties_t, KERNEL_NATIVE_PROPERTIES, isNativeHandleOwned: owned);
    let (context, program) = (t.context.raw(), t.program()?.raw());
    Ok(Kernel::create(t.ur, |out| {
        call!(
            t.ur,
            urKernelCreateWithNativeHandle(native.0, context, program, &properties, out)
        )
    })?)
}

pub fn only_an_owned_handle_loses_a_reference_and_none_gains_one(t: &Once) -> Outcome {
    let natives = [
        Native::buffer(t, CL_MEM_READ_WRITE)?,
        Native::kernel(t, "iota")?,
    ];
    let counts = || -> Outcome<_> { Ok([natives[0].references()?, natives[1].references()?]) };
    for owned in [false, true] {
        if owned {
            natives
                .iter()
                .try_for_each(|native| native.count("Retain"))?;
        }
        let buffer = import_buffer(t, natives[0].0, owned)?;
        let kernel = import_kernel(t, &natives[1], owned)?;
        assert_eq!(buffer.info::<usize>(ur_mem_info_t::SIZE)?, 4 * WORDS);
        assert_eq!(
            kernel.text(ur_kernel_info_t::FUNCTION_NAME)?,
            kernel_name("iota").to_str()?
        );
        assert_eq!(counts()?, [1 + u32::from(owned); 2], "owned: {owned}");
        drop((buffer, kernel));
        assert_eq!(counts()?, [1; 2], "owned: {owned}");
    }
    Ok(())
}

pub fn a_recording_keeps_what_the_program_lent_and_released(t: &Once) -> Outcome {
    replay_after_release(t, false)
}

pub fn a_recording_keeps_a_lent_buffer_whose_part_is_still_held(t: &Once) -> Outcome {
    replay_after_release(t, true)
}

fn replay_after_release(t: &Test, with_part: bool) -> Outcome {
    let (memory, code) = (
        Native::buffer(t, CL_MEM_READ_WRITE)?,
        Native::kernel(t, "iota")?,
    );
    let (recording, out) = (t.command_buffer(CHAINED)?, t.zeroed(Kind::Host, WORDS)?);
    let _part = {
        let (data, kernel) = (
            import_buffer(t, memory.0, false)?,
            import_kernel(t, &code, false)?,
        );
        recording
            .append()
            .launch(&kernel, WORDS, args![data, 7u32])?;
        append!(
            recording.append(),
            urCommandBufferAppendMemBufferReadExp(data.raw(), 0, 4 * WORDS, out.at(0).ptr())
        )?;
        with_part.then(|| data.sub_buffer(0, 4)).transpose()?
    };
    assert!(memory.references()? > 1 && code.references()? > 1);
    drop((memory, code));
    recording.finalize()?;
    run_now(&t.queue()?, &recording)?;
    assert_same(&out.words()?, &iota(WORDS, 7), "the result");
    Ok(())
}

pub fn a_refused_import_leaves_the_reference_with_the_program(t: &Once) -> Outcome {
    let native = Native::buffer(t, CL_MEM_READ_WRITE)?;
    let other = t.within(Context::new(t.ur, &[&t.device])?)?;
    assert!(import_buffer(&other, native.0, true).is_err());
    assert_eq!(native.references()?, 1);
    Ok(())
}

pub fn an_imported_buffer_has_the_size_and_access_of_the_native_one(t: &Once) -> Outcome {
    let native = Native::buffer(t, CL_MEM_READ_ONLY)?;
    let (buffer, queue) = (import_buffer(t, native.0, false)?, t.queue()?);
    refused!(
        queue
            .blocking()
            .fill_buffer(&buffer, &[0], 0, 4 * WORDS + 1),
        ERROR_INVALID_SIZE
    );
    let region = descriptor!(ur_buffer_region_t, BUFFER_REGION, size: 4);
    let part = |flags| {
        let kind = ur_buffer_create_type_t::REGION;
        Buffer::create(t.ur, |out| {
            call!(
                t.ur,
                urMemBufferPartition(buffer.raw(), flags, kind, &region, out)
            )
        })
    };
    refused!(part(ur_mem_flags_t::READ_WRITE), ERROR_INVALID_VALUE);
    Ok(part(ur_mem_flags_t::READ_ONLY)?.release()?)
}
