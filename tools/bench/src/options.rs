//! The command line.

use std::{num::NonZero, path::PathBuf};

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Cuda,
    Opencl,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Opencl => "opencl",
        }
    }
}

/// Times ur-rs beside the raw driver and a peer adapter, and checks every result.
///
/// Exits with an error if ur-rs fails a row. A missed speed target is only reported.
#[derive(Parser)]
pub struct Options {
    /// Groups, rows or parts of row names; `all` is every group but `cmdbuf-large` and `soak`
    #[arg(value_name = "FILTER", default_values = ["core", "loops"])]
    pub filters: Vec<String>,

    /// Print the selected rows with their groups, and run nothing
    #[arg(long)]
    pub list: bool,

    #[arg(long, value_enum, ignore_case = true, default_value = "cuda")]
    pub backend: Backend,

    /// Folder with the compiled kernels (steps.fatbin, steps.spv)
    #[arg(long, value_name = "DIR", required_unless_present = "list")]
    pub kernels: Option<PathBuf>,

    /// libur_ffi.so, to be called with no loader
    #[arg(long, value_name = "FILE")]
    pub direct: Option<PathBuf>,

    /// oneAPI 2026.2's libur_loader.so.0
    #[arg(long, value_name = "FILE")]
    pub loader: Option<PathBuf>,

    /// ur-rs as an adapter
    #[arg(long, value_name = "FILE", requires = "loader")]
    pub adapter: Option<PathBuf>,

    /// Another adapter for that loader, or `builtin` for the loader's own OpenCL adapter
    #[arg(long, value_name = "FILE", requires = "loader")]
    pub peer: Option<PathBuf>,

    /// Folder with the compiled SYCL program (workloads)
    #[arg(long, value_name = "DIR", requires = "sycl_runtime")]
    pub sycl_programs: Option<PathBuf>,

    /// Library folder of the runtime that the SYCL program was built for
    #[arg(long, value_name = "DIR")]
    pub sycl_runtime: Option<PathBuf>,

    /// The peer for that runtime [default with `--peer builtin`: the runtime's OpenCL adapter]
    #[arg(long, value_name = "FILE", requires = "sycl_programs")]
    pub sycl_peer: Option<PathBuf>,

    /// Add a column: ur-rs through the loader with these variables set. May be repeated
    #[arg(long, value_name = "NAME=VALUE[,NAME=VALUE]", requires = "adapter")]
    pub env: Vec<Variant>,

    /// Write results.json, results.md and results.svg here
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Timed turns of each contestant at each row
    #[arg(long, value_name = "N", default_value = "5")]
    pub samples: NonZero<usize>,

    /// How often a row within 1.5x of the peer is played again, in fresh processes [with `--quick`: 0]
    #[arg(long, value_name = "N", default_value_t = 6)]
    #[arg(default_value_if("quick", "true", "0"))]
    pub rematches: usize,

    /// Shrink counts and sizes to a smoke test, whose times mean nothing
    #[arg(long)]
    pub quick: bool,

    /// Seconds of silence after which a contestant loses its cell [with `--quick`: 120]
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    #[arg(default_value_if("quick", "true", "120"))]
    pub timeout: u32,

    /// Pass on what the contestants print
    #[arg(long)]
    pub verbose: bool,
}

/// Environment variables for an extra column.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant(pub Vec<(String, String)>);

impl std::str::FromStr for Variant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let setting = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => {
                Ok((name.trim().to_owned(), value.trim().to_owned()))
            }
            _ => Err(format!("`{pair}` is not NAME=VALUE")),
        };
        text.split(',')
            .map(setting)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl std::fmt::Display for Variant {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let pairs: Vec<_> = self
            .0
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        out.write_str(&pairs.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Variant;

    #[test]
    fn variants_allow_spaces_and_name_a_bad_pair() {
        assert_eq!(
            "A=1, B = x=y".parse::<Variant>().unwrap().to_string(),
            "A=1, B=x=y"
        );
        assert_eq!(
            "A=1,B".parse::<Variant>().unwrap_err(),
            "`B` is not NAME=VALUE"
        );
    }
}
