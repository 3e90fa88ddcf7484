//! Runs one function in a process of its own, for tests of settings, start-up and exit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use super::outcome::Stop;
use super::registry::{self, Body};
use super::report::{self, Report};
use crate::Options;
use crate::prelude::*;
use crate::support::session::Session;

/// The hidden options that make this process a child.
#[derive(clap::Args)]
pub struct Request {
    #[arg(long = "child", hide = true)]
    pub name: Option<String>,
    #[arg(long = "child-device", hide = true, default_value_t = 0)]
    device: usize,
}

/// A child that has not yet opened the library.
pub struct Process {
    pub options: &'static Options,
    /// The index of the device that its parent was testing.
    pub device: usize,
}

impl Process {
    pub fn open(&self) -> Outcome<Session> {
        Session::open(self.options)
    }
}

/// A child about to start.
#[must_use]
pub struct Child(Command);

/// What a child that passed has printed.
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Test {
    /// `body` is any function that the registry lists, a test included. Its process inherits this
    /// one's options, environment and device.
    pub fn child<P>(&self, body: impl Fn(&P) -> Outcome) -> Child {
        let path = std::any::type_name_of_val(&body);
        let name = path.split_once("::tests::").map_or(path, |(_, name)| name);
        let options = self.options;
        let mut command = Command::new(env::current_exe().expect("the suite knows its own file"));
        command
            .arg("--library")
            .arg(&options.library)
            .arg("--kernels")
            .arg(&options.kernels);
        command.args([
            format!("--child={name}"),
            format!("--child-device={}", self.index),
        ]);
        command
            .arg(format!("--seed={}", options.seed))
            .args(options.any_adapter.then_some("--any-adapter"));
        if options.backend.is_some() {
            command.arg(format!("--backend={}", self.backend_name()));
        }
        Child(command)
    }
}

impl Child {
    /// Also the way to hand the child data.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.env_remove(name);
        self
    }

    /// Gives it another name, by which a memory checker can be told to leave it alone.
    pub fn unwatched(mut self) -> Self {
        self.0.arg0("unwatched");
        self
    }

    /// Makes the dynamic linker search `folder` first.
    pub fn searching(self, folder: impl Into<OsString>) -> Self {
        let mut path = folder.into();
        if let Some(rest) = env::var_os("LD_LIBRARY_PATH").filter(|rest| !rest.is_empty()) {
            path.push(":");
            path.push(rest);
        }
        self.env("LD_LIBRARY_PATH", path)
    }

    /// Waits for it. Its skip or failure becomes the caller's, and it must exit with status 0.
    pub fn run(mut self) -> Outcome<Printed> {
        let output = self.0.stdin(Stdio::null()).output()?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let (mut stdout, mut outcome) = (String::new(), None);
        for line in String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter(|line| !line.is_empty())
        {
            match Report::parse(line) {
                Some(Report::End(end)) => outcome = Some(end),
                _ => stdout.extend([line, "\n"]),
            }
        }
        let reason = match outcome {
            Some(Err(Stop::Fail(reason))) => reason,
            Some(outcome) if output.status.success() => {
                return outcome.map(|()| Printed { stdout, stderr });
            }
            _ => format!("it ended: {}", output.status),
        };
        eprint!("{stdout}{stderr}");
        let settings: Vec<_> = self
            .0
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();
        Err(Stop::Fail(format!(
            "in a child with {settings:?}:\n{reason}"
        )))
    }
}

pub fn run(options: &'static Options, name: &str) -> ExitCode {
    report::attach();
    let entry = registry::ALL.iter().find(|entry| entry.name == name);
    let process = Process {
        options,
        device: options.child.device,
    };
    let outcome = match entry
        .expect("a child's body is a `pub fn` of a topic file")
        .body
    {
        Body::Process(body) => body(&process),
        Body::Test(body) | Body::Once(body) | Body::EachStyle(body) | Body::InChild(body) => {
            process.open().and_then(|session| {
                session.test(process.device)?.run(body)?;
                session.close()
            })
        }
    };
    if let Err(Stop::Fail(reason)) = outcome {
        report::fail(reason);
    }
    Report::End(outcome).send();
    ExitCode::SUCCESS
}
