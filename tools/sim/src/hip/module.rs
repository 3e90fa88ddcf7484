//! Code objects. The interpreter cannot run one, so it runs the same kernels as compiled to PTX.

use std::ffi::CString;

use object::LittleEndian as Little;
use object::elf::{ET_DYN, FileHeader64, SHT_DYNSYM};
use object::read::elf::FileHeader;

use super::device::processor;
use super::sys::*;
use super::{DEVICE, cu, exports};
use crate::abi::In;
use crate::ptx::container;

const BUILTIN: &str = include_str!("../../../../ur-driver/src/gpu/builtin.ptx");

/// The kernels of a linked code object, and the number of its processor.
fn read(image: &[u8]) -> Option<(Vec<String>, u8)> {
    let header = FileHeader64::<Little>::parse(image).ok()?;
    let sections = header.sections(Little, image).ok()?;
    let symbols = sections.symbols(Little, image, SHT_DYNSYM).ok()?;
    let names = symbols.iter().filter_map(|symbol| {
        let name = symbols.symbol_name(Little, symbol).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b".kd")?).into_owned())
    });
    (header.e_type(Little) == ET_DYN).then(|| (names.collect(), header.e_flags(Little).0 as u8))
}

fn twin_of(kernels: &[String]) -> Option<String> {
    let folder = std::fs::read_dir(std::env::var_os("UR_SIM_TWINS").unwrap_or_default());
    let paths = folder.into_iter().flatten().flatten().map(|it| it.path());
    let texts = paths
        .filter(|path| path.extension().is_some_and(|it| it == "ptx"))
        .filter_map(|path| std::fs::read_to_string(path).ok());
    let defines_all = |text: &String| {
        kernels
            .iter()
            .all(|name| text.contains(&format!(".entry {name}(")))
    };
    [BUILTIN.to_owned()]
        .into_iter()
        .chain(texts)
        .find(defines_all)
}

exports! {
    fn hipModuleLoadData(module: usize, image: In<u8>) {
        // SAFETY: the caller promises a whole image.
        let Some((kernels, built_for)) = unsafe { container::measure(image.0) }.ok().and_then(read) else {
            return hipErrorInvalidImage;
        };
        if built_for != processor(DEVICE.get()).1 {
            return hipErrorNoBinaryForGpu;
        }
        let Some(twin) = twin_of(&kernels).and_then(|text| CString::new(text).ok()) else {
            eprintln!("ur-sim: UR_SIM_TWINS has no PTX that defines all of {kernels:?}");
            return hipErrorNotSupported;
        };
        cu!(cuModuleLoadDataEx(module, twin.as_ptr(), 0u32, 0usize, 0usize))
    }
}
