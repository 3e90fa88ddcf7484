//! Pinned third-party packages, installed into a cache on first use.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
pub use ur_runner::layout::RELEASES;

use crate::cache;
use crate::process::{self, MICROMAMBA, PIP};

/// The packages of the SYCL compiler and its NVIDIA target.
pub const SYCL_COMPILER: [&str; 4] = [
    "dpcpp_linux-64=2025.3.2",
    "cuda-version=12.9",
    "cuda-nvcc-impl=12.9.86",
    "cuda-cudart-dev=12.9.79",
];

/// The install prefix of a oneAPI release's runtime: `include/` and `lib/`.
pub fn oneapi(version: &str) -> Result<PathBuf> {
    let names = ["intel-sycl-rt", "intel-cmplr-lib-ur", "intel-cmplr-lib-rt"];
    let pins = names.map(|name| format!("{name}=={version}"));
    wheels(&format!("oneapi-{version}"), &pins)
}

/// The install prefix of a release's UR loader alone.
pub fn loader(version: &str) -> Result<PathBuf> {
    wheels(
        &format!("loader-{version}"),
        &[format!("intel-cmplr-lib-ur=={version}")],
    )
}

/// The prefix of `libumf.so.1` and `libhwloc.so.15`, which upstream's adapters link to.
pub fn umf() -> Result<PathBuf> {
    wheels("umf", &["umf==1.2.0", "tcmlib==1.6.0"])
}

/// Intel's OpenCL runtime for CPUs: `lib/` and `vendors/`. It links to oneAPI's math libraries.
pub fn intel_opencl() -> Result<PathBuf> {
    let pins = ["intel-opencl-rt==2026.2.0", "tbb==2023.2.0"];
    install("intel-opencl", &pins, |prefix| {
        pip_install(&["--no-deps", "--prefix"], prefix, &pins)?;
        write_icd(prefix, "libintelocl.so")
    })
}

/// PoCL's CPU device: `lib/` and `vendors/`.
pub fn pocl() -> Result<PathBuf> {
    let specs = ["pocl-cpu=7.1"];
    install("pocl", &specs, |folder| {
        micromamba_create(&folder.join("env"), &specs)?;
        symlink("env/lib", folder.join("lib"))?;
        write_icd(folder, "libpocl.so.2")
    })
}

/// The prefix of ROCm's HIP runtime and comgr. Only comgr comes with its header.
pub fn rocm() -> Result<PathBuf> {
    let specs = ["hip-runtime-amd=6.3.3"];
    let folder = install("rocm", &specs, |folder| {
        micromamba_create(&folder.join("env"), &specs)
    })?;
    Ok(folder.join("env"))
}

/// A folder with HIP 7.1's headers in `hip/`, which Triton's wheel carries.
pub fn hip_headers() -> Result<PathBuf> {
    let pins = ["triton==3.9.0"];
    install("hip-headers", &pins, |folder| {
        let wheel = folder.join("wheel");
        fs::create_dir(&wheel)?;
        pip_install(&["--no-deps", "--target"], &wheel, &pins)?;
        let headers = wheel.join("triton/backends/amd/include/hip");
        fs::rename(headers, folder.join("hip"))?;
        Ok(fs::remove_dir_all(wheel)?)
    })
}

/// A folder for `PYTHONPATH` with dpctl and what its tests import, built for this `python3`.
pub fn dpctl() -> Result<PathBuf> {
    PIP.require()?;
    let print_tag = "import sys; print(sys.implementation.cache_tag)";
    let tag = Command::new("python3")
        .args(["-c", print_tag])
        .output()?
        .stdout;
    let pins = ["dpctl==0.22.1", "numpy>=2.2,<3", "pytest>=9,<10"];
    install(
        &format!("dpctl-{}", String::from_utf8(tag)?.trim()),
        &pins,
        |folder| {
            // dpctl depends on a oneAPI runtime, which the cache has already.
            pip_install(&["--no-deps", "--target"], folder, &pins[..1])?;
            pip_install(&["--target"], folder, &pins[1..])
        },
    )
}

/// The SYCL compiler: `env/bin/icpx`, and `cuda/` laid out as `--cuda-path` expects.
pub fn sycl_compiler() -> Result<PathBuf> {
    install("sycl-compiler", &SYCL_COMPILER, |folder| {
        micromamba_create(&folder.join("env"), &SYCL_COMPILER)?;
        let cuda = folder.join("cuda");
        fs::create_dir(&cuda)?;
        for (name, target) in [
            ("bin", "bin"),
            ("nvvm", "nvvm"),
            ("include", "targets/x86_64-linux/include"),
            ("lib64", "targets/x86_64-linux/lib"),
        ] {
            symlink(Path::new("../env").join(target), cuda.join(name))?;
        }
        Ok(())
    })
}

/// The oldest glibc that the packages run on, to link against.
pub fn sysroot() -> Result<PathBuf> {
    let spec = format!("sysroot_linux-64=2.{}", crate::dist::GLIBC);
    let folder = install("sysroot", &[&spec], |folder| {
        micromamba_create(&folder.join("env"), &[&spec])
    })?;
    Ok(folder.join("env/x86_64-conda-linux-gnu/sysroot"))
}

/// A prefix with the libraries of some wheels in `lib/`, without the wheels' dependencies.
pub fn wheels(name: &str, pins: &[impl AsRef<str>]) -> Result<PathBuf> {
    install(name, pins, |prefix| {
        pip_install(&["--no-deps", "--prefix"], prefix, pins)
    })
}

/// Fills a cache entry, again whenever its pins change.
fn install(
    name: &str,
    pins: &[impl AsRef<str>],
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let pins = pins.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" ");
    cache::entry(name, &pins, |folder| {
        eprintln!("Installing {pins} into {}", folder.display());
        fill(folder)
    })
}

/// Writes the file through which an OpenCL loader finds the driver in `prefix`, and no other.
fn write_icd(prefix: &Path, library: &str) -> Result<()> {
    let vendors = prefix.join("vendors");
    fs::create_dir(&vendors)?;
    let line = format!("{}\n", prefix.join("lib").join(library).display());
    Ok(fs::write(vendors.join("driver.icd"), line)?)
}

fn pip_install(options: &[&str], folder: &Path, pins: &[impl AsRef<str>]) -> Result<()> {
    PIP.require()?;
    let scratch = cache::Scratch::inside(folder)?;
    process::run(
        Command::new("python3")
            .args(["-m", "pip", "install", "--no-cache-dir", "--no-compile"])
            .args([
                "--ignore-installed",
                "--no-warn-conflicts",
                "--no-warn-script-location",
                "--only-binary=:all:",
            ])
            .args(options)
            .arg(folder)
            .args(pins.iter().map(AsRef::as_ref))
            .env("TMPDIR", scratch.path())
            .env("PIP_USER", "0")
            .env("PIP_REQUIRE_VIRTUALENV", "0")
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            // Debian's Python would otherwise install under `local/` inside the prefix.
            .env("DEB_PYTHON_INSTALL_LAYOUT", "deb"),
    )
}

fn micromamba_create(prefix: &Path, specs: &[&str]) -> Result<()> {
    MICROMAMBA.require()?;
    let scratch = cache::Scratch::inside(prefix.parent().unwrap_or(prefix))?;
    // micromamba lists each environment in the home folder, so it gets one that has only the
    // user's settings.
    for name in [".condarc", ".mambarc", ".netrc"] {
        let settings = std::env::home_dir().unwrap_or_default().join(name);
        if settings.is_absolute() && settings.exists() {
            symlink(settings, scratch.path().join(name))?;
        }
    }
    process::run(
        Command::new("micromamba")
            .args(["create", "--yes", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args(specs)
            .env("MAMBA_ROOT_PREFIX", scratch.path())
            .env("CONDA_PKGS_DIRS", scratch.path().join("pkgs"))
            .env("XDG_CACHE_HOME", scratch.path())
            .env("HOME", scratch.path()),
    )
}
