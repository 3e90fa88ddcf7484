//! AMD code objects: ELF files whose notes describe their kernels in MessagePack.

use std::collections::BTreeMap;
use std::ffi::CString;

use object::LittleEndian as Little;
use object::elf::{EM_AMDGPU, ET_REL, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use rmpv::Value;
use ur_core::Result;

use super::bundle::{fit, malformed, mismatch, target_in};
use crate::gpu::Parameter;

const METADATA_NOTE: u32 = 32;
/// Several times the depth of real metadata, as the reader counts it.
const DEEPEST: usize = 64;

pub struct CodeObject {
    /// Whether it has yet to be linked.
    pub relocatable: bool,
    pub kernels: BTreeMap<CString, Vec<Parameter>>,
}

impl CodeObject {
    /// Also checks that it is whole and suits `device`, since the runtime checks neither well.
    pub fn read(bytes: &[u8], device: &str) -> Result<Self> {
        let header = FileHeader64::<Little>::parse(bytes)
            .ok()
            .filter(|header| header.e_machine(Little) == EM_AMDGPU)
            .ok_or_else(|| malformed("it is no offload bundle, AMD code object or bitcode"))?;
        for segment in header.program_headers(Little, bytes).map_err(malformed)? {
            let data = segment.data(Little, bytes);
            data.map_err(|()| malformed("it is cut short"))?;
        }
        let mut object = Self {
            relocatable: header.e_type(Little) == ET_REL,
            kernels: BTreeMap::new(),
        };
        // A linker leaves one note for each part that it joined.
        let mut unread = bytes.len();
        for section in header.section_headers(Little, bytes).map_err(malformed)? {
            section.data(Little, bytes).map_err(malformed)?;
            for note in section
                .notes(Little, bytes)
                .map_err(malformed)?
                .into_iter()
                .flatten()
            {
                let note = note.map_err(malformed)?;
                unread = (unread.checked_sub(note.desc().len() + 1))
                    .ok_or_else(|| malformed("its notes overlap"))?;
                if note.name() == b"AMDGPU" && note.n_type(Little).0 == METADATA_NOTE {
                    object.add(note.desc(), device)?;
                }
            }
        }
        Ok(object)
    }

    fn add(&mut self, mut note: &[u8], device: &str) -> Result<()> {
        let metadata =
            rmpv::decode::read_value_with_max_depth(&mut note, DEEPEST).map_err(malformed)?;
        if let Some(target) = metadata["amdhsa.target"].as_str().and_then(target_in) {
            fit(target, device).ok_or_else(|| mismatch(&[target], device))?;
        }
        for kernel in list(&metadata["amdhsa.kernels"]) {
            let (name, parameters) =
                signature(kernel).ok_or_else(|| malformed("a kernel's metadata is incomplete"))?;
            self.kernels.insert(name, parameters);
        }
        Ok(())
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn signature(kernel: &Value) -> Option<(CString, Vec<Parameter>)> {
    // The runtime supplies the hidden ones.
    let is_given = |argument: &&Value| {
        !argument[".value_kind"]
            .as_str()
            .is_some_and(|kind| kind.starts_with("hidden_"))
    };
    let mut end = 0;
    let parameters = list(&kernel[".args"]).filter(is_given).map(|argument| {
        let number = |key: &str| u16::try_from(argument[key].as_u64()?).ok().map(usize::from);
        let (offset, size) = (number(".offset")?, number(".size")?);
        // In order and apart, so that their sizes cannot add up to much.
        (offset >= std::mem::replace(&mut end, offset + size)).then_some(Parameter { offset, size })
    });
    Some((
        CString::new(kernel[".name"].as_str()?).ok()?,
        parameters.collect::<Option<_>>()?,
    ))
}
