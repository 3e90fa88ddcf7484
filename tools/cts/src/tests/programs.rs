//! Programs: loading, building, linking and their queries.

use ur_program_binary_type_t as BinaryType;
use ur_program_build_info_t as Build;
use ur_program_build_status_t as Status;

use crate::prelude::*;

#[track_caller]
pub(super) fn assert_runs(t: &Test, program: &Program) -> Outcome {
    let (kernel, data, queue) = (
        program.kernel(&kernel_name("iota"))?,
        t.zeroed(Kind::Device, 8)?,
        t.queue()?,
    );
    queue
        .tracked()
        .launch(&kernel, Range::from(6).offset(&[2]), args![data, 10u32])?
        .wait()?;
    assert_eq!(data.words()?, [0, 0, 12, 13, 14, 15, 16, 17]);
    Ok(())
}

fn require_cuda(t: &Test) -> Outcome {
    t.cuda().map(drop)
}

/// A PTX module for any card that the suite runs on.
fn ptx(body: &str) -> Vec<u8> {
    format!(".version 7.0\n.target sm_50\n.address_size 64\n{body}\0").into_bytes()
}

pub fn queries_conform(t: &Test) -> Outcome {
    let program = t.program()?;
    // The first is an input as well, and the second is no text.
    assert_queries_conform(t, program, ur_program_info_t, &["BINARIES", "IL"]);
    assert_queries_conform(t, &program.on(&t.device), Build, &[]);
    assert_eq!(
        program.info::<ur_context_handle_t>(ur_program_info_t::CONTEXT)?,
        t.context.raw()
    );
    assert_eq!(
        program.list::<ur_device_handle_t>(ur_program_info_t::DEVICES)?,
        [t.device.raw()]
    );
    assert_counts_references(program, ur_program_info_t::REFERENCE_COUNT)
}

pub fn kernel_names_list_what_can_be_created(t: &Test) -> Outcome {
    let program = t.program()?;
    let names = program.text(ur_program_info_t::KERNEL_NAMES);
    require!(
        status(&names) != ur_result_t::ERROR_UNSUPPORTED_ENUMERATION,
        "programs do not report KERNEL_NAMES"
    );
    let names = names?;
    let names: Vec<_> = names.split(';').collect();
    assert!(
        names.contains(&"__sycl_kernel_iota") && names.contains(&"__sycl_kernel_gate"),
        "{names:?}"
    );
    assert_eq!(
        program.info::<usize>(ur_program_info_t::NUM_KERNELS)?,
        names.len()
    );
    for name in names {
        program.kernel(&std::ffi::CString::new(name)?)?;
    }
    refused!(program.kernel(c"iota"), ERROR_INVALID_KERNEL_NAME);
    Ok(())
}

pub fn a_build_is_reported_with_its_options(t: &Test) -> Outcome {
    let options = if t.backend == ur_backend_t::OPENCL {
        c"-cl-mad-enable"
    } else {
        c"-O2"
    };
    let program = t.load_basic(&t.native_image("basic")?)?;
    let built = program.on(&t.device);
    assert_eq!(built.info::<Status>(Build::STATUS)?, Status::NONE);
    program.build(&t.context, options)?;
    assert_eq!(built.info::<Status>(Build::STATUS)?, Status::SUCCESS);
    assert_eq!(
        built.info::<BinaryType>(Build::BINARY_TYPE)?,
        BinaryType::EXECUTABLE
    );
    assert_eq!(built.text(Build::OPTIONS)?, options.to_str()?);
    assert_runs(t, &program)
}

pub fn an_unbuilt_program_has_no_kernels(t: &Once) -> Outcome {
    let program = t.load_basic(&t.native_image("basic")?)?;
    refused!(
        program.kernel(&kernel_name("iota")),
        ERROR_INVALID_PROGRAM_EXECUTABLE
    );
    Ok(())
}

pub fn the_image_is_copied(t: &Test) -> Outcome {
    let mut image = t.native_image("basic")?;
    let program = t.load_basic(&image)?;
    image.fill(0);
    std::hint::black_box(&image);
    program.build(&t.context, c"")?;
    assert_runs(t, &program)
}

pub fn ptx_runs_with_or_without_its_last_nul(t: &Once) -> Outcome {
    require_cuda(t)?;
    let mut text = t.image("basic", "ptx")?;
    let length = text.len();
    text.extend(b"what follows the image is no part of it");
    for image in [&text[..length], &[&text[..length], b"\0"].concat()] {
        let program = t.load_basic(image)?;
        program.build(&t.context, c"")?;
        assert_runs(t, &program)?;
    }
    Ok(())
}

pub fn a_cubin_runs(t: &Test) -> Outcome {
    require_cuda(t)?;
    require!(
        t.simulator().is_err(),
        "the simulated device executes PTX only"
    );
    require!(
        t.cuda()?.compute_capability_major() == 9,
        "the cubin is for compute capability 9"
    );
    let program = t.load_basic(&t.image("basic", "cubin")?)?;
    program.build(&t.context, c"")?;
    assert_runs(t, &program)
}

pub fn a_binary_goes_out_and_back_in(t: &Test) -> Outcome {
    let program = t.program()?;
    let sizes: Vec<usize> = program.list(ur_program_info_t::BINARY_SIZES)?;
    std::assert_matches!(sizes[..], [size] if size > 0);
    let mut binary = vec![0u8; sizes[0]];
    let mut destinations = [binary.as_mut_ptr()];
    program.query(
        ur_program_info_t::BINARIES,
        8,
        destinations.as_mut_ptr().cast(),
        null_mut(),
    )?;
    let again = t.context.program_from_binary(&[&t.device], &binary, &[])?;
    again.build(&t.context, c"")?;
    assert_runs(t, &again)
}

pub fn compiling_then_linking_gives_an_executable(t: &Test) -> Outcome {
    let only = [&t.device];
    let with_list = t.has(ur_device_info_t::MULTI_DEVICE_COMPILE_SUPPORT_EXP)?;
    for devices in [None]
        .into_iter()
        .chain(with_list.then_some(Some(&only[..])))
    {
        let object = t.load_basic(&t.native_image("basic")?)?;
        match devices {
            None => object.compile(&t.context, c"")?,
            Some(devices) => object.compile_for(devices, c"")?,
        }
        assert_eq!(
            object
                .on(&t.device)
                .info::<BinaryType>(Build::BINARY_TYPE)?,
            BinaryType::COMPILED_OBJECT
        );
        let linked = t.context.link(devices, &[&object])?;
        drop(object);
        assert_eq!(
            linked
                .on(&t.device)
                .info::<BinaryType>(Build::BINARY_TYPE)?,
            BinaryType::EXECUTABLE
        );
        assert_runs(t, &linked)?;

        // The inputs' metadata must come along.
        let (shape, queue) = (t.zeroed(Kind::Device, 6)?, t.queue()?);
        let (fixed, range) = (
            linked.kernel(&kernel_name("fixed_shape"))?,
            Range::from([8, 4, 1]),
        );
        refused!(
            queue
                .enqueue()
                .launch(&fixed, range.local(&[8, 1, 1]), args![shape]),
            ERROR_INVALID_WORK_GROUP_SIZE
        );
    }
    Ok(())
}

pub fn linking_resolves_a_call_between_programs(t: &Once) -> Outcome {
    require_cuda(t)?;
    let callee = ".visible .func (.param .b32 result) answer() {
        .reg .b32 %r<2>; mov.b32 %r1, 42; st.param.b32 [result], %r1; ret; }";
    let caller = ".extern .func (.param .b32 result) answer();
        .visible .entry ask(.param .u64 out) {
        .reg .b32 %r<2>; .reg .b64 %rd<2>;
        { .param .b32 result; call.uni (result), answer, (); ld.param.b32 %r1, [result]; }
        ld.param.u64 %rd1, [out]; st.global.u32 [%rd1], %r1; ret; }";
    let (caller, callee) = (t.load(&ptx(caller), &[])?, t.load(&ptx(callee), &[])?);
    caller.compile(&t.context, c"")?;
    callee.compile(&t.context, c"")?;
    refused!(t.context.link(None, &[&caller]), ERROR_PROGRAM_LINK_FAILURE);

    let (kernel, out) = (
        t.context.link(None, &[&caller, &callee])?.kernel(c"ask")?,
        t.zeroed(Kind::Device, 1)?,
    );
    t.queue()?
        .tracked()
        .launch(&kernel, 1, args![out])?
        .wait()?;
    assert_eq!(out.words()?, [42]);
    Ok(())
}

pub fn a_failed_build_leaves_the_compilers_message(t: &Once) -> Outcome {
    require_cuda(t)?;
    let program = t.load(
        &ptx(".visible .entry broken() { mov.u32 %undeclared, 1; ret; }"),
        &[],
    )?;
    refused!(program.build(&t.context, c""), ERROR_PROGRAM_BUILD_FAILURE);
    let built = program.on(&t.device);
    assert_eq!(built.info::<Status>(Build::STATUS)?, Status::ERROR);
    assert_queries_conform(t, &built, Build, &[]);
    let log = built.text(Build::LOG)?;
    assert!(log.contains("undeclared"), "{log:?}");
    refused!(program.kernel(c"broken"), ERROR_INVALID_PROGRAM_EXECUTABLE);
    Ok(())
}

pub fn what_is_no_program_is_refused(t: &Once) -> Outcome {
    for image in [&b"not a program"[..], &noise(3, 500)] {
        let loaded = t.context.program_from_binary(&[&t.device], image, &[]);
        refused!(
            loaded.and_then(|program| program.build(&t.context, c"")),
            ERROR_INVALID_BINARY | ERROR_INVALID_NATIVE_BINARY | ERROR_PROGRAM_BUILD_FAILURE
        );
    }
    Ok(())
}

pub fn many_threads_load_programs_at_once(t: &Test) -> Outcome {
    on_threads(4, |_| assert_runs(t, &t.build("basic")?))
}

pub fn a_kernel_and_its_launch_outlive_their_program(t: &Test) -> Outcome {
    let (program, data, queue, mut gate) = (
        t.build("basic")?,
        t.zeroed(Kind::Device, 4)?,
        t.queue()?,
        t.gate()?,
    );
    let kernel = program.kernel(&kernel_name("iota"))?;
    program.release()?;
    gate.hold(&queue)?;
    for k in 0..40u32 {
        queue.enqueue().launch(&kernel, 4, args![data, k])?;
    }
    // Unloading the code may wait for the launches.
    gate.open_soon();
    kernel.release()?;
    queue.finish()?;
    assert_same(&data.words()?, &iota(4, 39), "the last launch");
    Ok(())
}
