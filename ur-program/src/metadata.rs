//! What the SYCL compiler says about a program's kernels and global variables.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use ur_core::{LONGEST_TEXT, Result, error};

#[derive(Clone, Default)]
pub struct Metadata {
    kernels: HashMap<Vec<u8>, KernelFacts>,
    /// The symbol of each device global, by the name that SYCL knows it by.
    globals: HashMap<Vec<u8>, CString>,
}

/// A kernel's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelFacts {
    pub required_group: Option<[usize; 3]>,
    pub largest_group: Option<[usize; 3]>,
    pub most_items: Option<usize>,
    pub required_sub_group: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum MetadataValue<'a> {
    Number(u64),
    /// Eight bytes of length, then the contents.
    Bytes(&'a [u8]),
    Text(&'a [u8]),
}

impl Metadata {
    /// Adds an entry, whose name is `subject@tag`. Tags that mean nothing to us are passed over.
    pub fn add(&mut self, name: &[u8], value: MetadataValue) -> Result<()> {
        let Some(at) = name.iter().rposition(|byte| *byte == b'@') else {
            return Ok(());
        };
        let (subject, tag) = (name[..at].to_vec(), &name[at + 1..]);
        let malformed = || {
            error!(
                ERROR_INVALID_VALUE,
                "the program metadata {:?} is malformed",
                String::from_utf8_lossy(name)
            )
        };
        if tag == b"global_id_mapping" {
            self.globals.try_reserve(1)?;
            self.globals
                .insert(subject, value.symbol().ok_or_else(malformed)?);
            return Ok(());
        }
        self.kernels.try_reserve(1)?;
        let facts = self.kernels.entry(subject).or_default();
        match tag {
            b"reqd_work_group_size" => {
                facts.required_group = Some(value.sizes().ok_or_else(malformed)?)
            }
            b"max_work_group_size" => {
                facts.largest_group = Some(value.sizes().ok_or_else(malformed)?)
            }
            b"max_linear_work_group_size" => {
                facts.most_items = Some(value.number().ok_or_else(malformed)? as usize)
            }
            b"reqd_sub_group_size" => {
                facts.required_sub_group = Some(value.number().ok_or_else(malformed)? as u32)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.kernels.try_reserve(other.kernels.len())?;
        self.globals.try_reserve(other.globals.len())?;
        for (name, facts) in &other.kernels {
            self.kernels.insert(name.clone(), *facts);
        }
        for (name, symbol) in &other.globals {
            self.globals.insert(name.clone(), symbol.clone());
        }
        Ok(())
    }

    #[inline]
    pub fn describes_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    pub fn kernel(&self, name: &CStr) -> KernelFacts {
        self.kernels
            .get(name.to_bytes())
            .copied()
            .unwrap_or_default()
    }

    /// The symbol of a global variable. A name with no mapping is the symbol itself.
    pub fn global<'a>(&'a self, name: &'a CStr) -> &'a CStr {
        self.globals
            .get(name.to_bytes())
            .map_or(name, CString::as_c_str)
    }
}

impl MetadataValue<'_> {
    fn contents(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => bytes.get(size_of::<u64>()..),
            Self::Text(text) => Some(text),
            Self::Number(_) => None,
        }
    }

    fn number(self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number),
            _ => {
                let contents = self.contents()?;
                contents
                    .first_chunk()
                    .copied()
                    .map(u64::from_le_bytes)
                    .or(contents
                        .first_chunk()
                        .map(|word| u32::from_le_bytes(*word).into()))
            }
        }
    }

    /// One to three sizes. Those left out are 1.
    fn sizes(self) -> Option<[usize; 3]> {
        let (words @ ([_] | [_, _] | [_, _, _]), []) = self.contents()?.as_chunks() else {
            return None;
        };
        let sizes = [0, 1, 2].map(|axis| {
            words
                .get(axis)
                .map_or(1, |word| u32::from_le_bytes(*word) as usize)
        });
        (!sizes.contains(&0)).then_some(sizes)
    }

    fn symbol(self) -> Option<CString> {
        let text = self.contents()?.split(|byte| *byte == 0).next()?;
        (text.len() <= LONGEST_TEXT).then(|| CString::new(text).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(contents: &[u8]) -> Vec<u8> {
        [&(contents.len() as u64 * 8).to_le_bytes(), contents].concat()
    }

    #[test]
    fn sizes_that_are_left_out_are_one() {
        let mut metadata = Metadata::default();
        metadata
            .add(
                b"a@b@reqd_work_group_size",
                MetadataValue::Bytes(&bytes(&[8, 0, 0, 0, 4, 0, 0, 0])),
            )
            .unwrap();
        assert_eq!(metadata.kernel(c"a@b").required_group, Some([8, 4, 1]));
    }

    #[test]
    fn short_long_and_zero_sizes_are_refused() {
        for value in [
            vec![0; 5],
            bytes(&[]),
            bytes(&[1; 6]),
            bytes(&[1; 16]),
            bytes(&[0; 4]),
        ] {
            assert!(
                Metadata::default()
                    .add(b"k@max_work_group_size", MetadataValue::Bytes(&value))
                    .is_err()
            );
        }
    }
}
