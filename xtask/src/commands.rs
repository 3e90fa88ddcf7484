//! The commands that stage a folder and run it on this machine.

use std::fmt;

use anyhow::{Result, ensure};
use ur_runner::{Device, Part, layout};

use crate::build::{self, Profile};
use crate::stage::{Peers, Stage, Upstream};
use crate::{files, packages, process, sycl};

/// The devices that every machine has, since we bring their drivers.
const DEVICES_WE_BRING: [Device; 4] = [Device::Sim, Device::SimHip, Device::Intel, Device::Pocl];

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    profile: Profile,
    #[command(flatten)]
    options: ur_runner::Options,
}

#[derive(clap::Args)]
pub struct Cts {
    #[command(flatten)]
    upstream: Upstream,
    /// An adapter for oneAPI 2026.2 to compare with in upstream's programs, or `builtin` for the
    /// OpenCL adapter inside its loader.
    #[arg(long, value_name = "ADAPTER", requires = "upstream")]
    peer: Option<std::path::PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    peers: Peers,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
pub struct Installed {
    #[command(flatten)]
    profile: Profile,
    /// Arguments for the test program, such as `doctor` or `--skip git_url`.
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// The end of a run whose summary has already said what failed.
#[derive(Debug)]
pub struct TestsFailed;

impl fmt::Display for TestsFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tests failed")
    }
}

impl std::error::Error for TestsFailed {}

pub fn demo(mut selection: Selection) -> Result<()> {
    selection.options.verbose = true;
    selection.run("demo", &[(Part::Examples, selection.best_device())])
}

pub fn examples(selection: &Selection) -> Result<()> {
    selection.run("examples", &[(Part::Examples, selection.all_devices())])
}

pub fn dpctl(selection: &Selection) -> Result<()> {
    selection.run(
        "dpctl",
        &[(Part::Dpctl, selection.devices_or(vec![Device::Intel]))],
    )
}

pub fn cts(
    Cts {
        upstream,
        peer,
        selection,
    }: &Cts,
) -> Result<()> {
    if upstream.upstream.is_none() {
        return selection.run("cts", &[(Part::Cts, selection.all_devices())]);
    }
    let peers = Peers {
        peer: peer.clone(),
        sycl_peer: None,
    };
    selection.run_with(
        "upstream",
        &[(Part::Upstream, selection.best_device())],
        &peers,
        upstream,
    )
}

pub fn bench(Bench { peers, selection }: &Bench) -> Result<()> {
    if selection.profile.debug {
        eprintln!("warning: the times of a --debug build mean nothing");
    }
    let (devices, mut peers) = (selection.best_device(), peers.clone());
    // Intel's adapter comes with the loader, so it costs nothing to compare with.
    if devices == [Device::Intel] {
        peers.peer.get_or_insert_with(|| "builtin".into());
    }
    let plan = [(Part::Bench, devices)];
    selection.run_with("bench", &plan, &peers, &Upstream::default())
}

pub fn test(selection: &Selection) -> Result<()> {
    process::run(build::cargo("test").args(["--workspace", "--no-fail-fast"]))?;
    let devices = selection.all_devices();
    if devices.contains(&Device::SimHip) {
        test_against_rocm()?;
    }
    let only = |device| devices.iter().copied().filter(|it| *it == device).collect();
    let plan = [
        (Part::Cts, devices.clone()),
        (Part::Examples, devices.clone()),
        (Part::Dpctl, only(Device::Intel)),
        (Part::Refusal, only(Device::Sim)),
    ];
    selection.run("test", &plan)?;
    installed(&Installed {
        profile: selection.profile,
        arguments: selection.options.filters.clone(),
    })
}

pub fn installed(Installed { profile, arguments }: &Installed) -> Result<()> {
    let (peers, upstream) = Default::default();
    let stage = Stage::new("installed", *profile, false, &peers, &upstream)?;
    stage.add_packages()?;
    process::run(
        build::cargo("test")
            .args(["--package", "ur-installed", "--", "--ignored"])
            .args(arguments)
            .env(layout::STAGE_VARIABLE, &stage.root),
    )
}

/// The HIP back end's unit tests that need the real ROCm, or real images.
fn test_against_rocm() -> Result<()> {
    let kernels = crate::target().join("kernels");
    for (name, image) in sycl::images(&[sycl::CTS_KERNELS], &[], true)? {
        files::copy(&image, &kernels.join(name))?;
    }
    // Only for the tests: the folder also has libraries that the compiler must not pick up.
    let lib = packages::rocm()?.join("lib");
    let runner = format!(
        "target.'cfg(unix)'.runner=['env', 'LD_LIBRARY_PATH={}']",
        lib.display()
    );
    process::run(
        build::cargo("test")
            .args(["--workspace", "--lib", "--config", &runner])
            .args(["gpu::hip", "--", "--ignored"])
            .env("UR_TEST_KERNELS", kernels)
            .env("HIP_VISIBLE_DEVICES", "-1"),
    )
}

impl Selection {
    fn devices_or(&self, default: Vec<Device>) -> Vec<Device> {
        if self.options.on.is_empty() {
            default
        } else {
            self.options.on.clone()
        }
    }

    fn all_devices(&self) -> Vec<Device> {
        self.devices_or([Device::gpus(), DEVICES_WE_BRING.to_vec()].concat())
    }

    fn best_device(&self) -> Vec<Device> {
        self.devices_or(vec![
            Device::gpus().first().copied().unwrap_or(Device::Intel),
        ])
    }

    fn run(&self, name: &str, plan: &[(Part, Vec<Device>)]) -> Result<()> {
        self.run_with(name, plan, &Peers::default(), &Upstream::default())
    }

    fn run_with(
        &self,
        name: &str,
        plan: &[(Part, Vec<Device>)],
        peers: &Peers,
        upstream: &Upstream,
    ) -> Result<()> {
        let options = &self.options;
        let stage = Stage::new(name, self.profile, false, peers, upstream)?;
        for (part, devices) in plan.iter().filter(|(_, devices)| !devices.is_empty()) {
            stage.add(*part, devices, &options.via, &options.filters)?;
        }
        // Old logs go, but results stay: a peer's may have taken long to get.
        let logs = crate::target().join("logs").join(name);
        files::list_kind(&logs, &["log"])?
            .iter()
            .try_for_each(|log| files::remove(log))?;
        ensure!(
            ur_runner::run(&stage.root, plan, options, &logs)?,
            TestsFailed
        );
        Ok(())
    }
}
