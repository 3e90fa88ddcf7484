//! Who takes part, and how they take turns at a row.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::{
    options::{Backend, Options, Variant},
    protocol::{self, Identity, Reply},
    rounds,
    rows::{Row, Work},
    seat::Seat,
    worker::Assignment,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// ur-rs under the loader, which is how the peer runs too.
    Loader,
    Direct,
    Variant,
    Driver,
    Peer,
}

impl Role {
    /// Ratios are of ur-rs under the loader, like the peer, unless only the direct one ran.
    pub fn judged<T>(find: impl Fn(Self) -> Option<T>) -> Option<T> {
        find(Self::Loader).or_else(|| find(Self::Direct))
    }

    pub fn is_ours(self) -> bool {
        !matches!(self, Self::Driver | Self::Peer)
    }
}

#[derive(Clone, Serialize)]
pub struct Column {
    pub role: Role,
    pub label: String,
    pub meaning: String,
}

/// How one contestant did at one row.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The row has no form for this contestant.
    Absent,
    Samples(Vec<f64>),
    Unsupported(String),
    Failed(String),
}

impl Outcome {
    pub fn samples(&self) -> &[f64] {
        match self {
            Self::Samples(samples) => samples,
            _ => &[],
        }
    }

    /// Adds the outcome of a rematch, and tells whether there can be another. Our failure stands.
    /// Another's leaves its earlier samples, so that it cannot take a close row out of the mean.
    fn join(&mut self, later: Self, column: &Column) -> bool {
        let Self::Samples(samples) = self else {
            return true;
        };
        match later {
            Self::Samples(more) => {
                samples.extend(more);
                return true;
            }
            _ if column.role.is_ours() => *self = later,
            _ => eprintln!("{} dropped out of a rematch: {later:?}", column.label),
        }
        false
    }
}

struct Contestant {
    column: Column,
    api: Seat,
    sycl: Option<Seat>,
}

impl Contestant {
    fn seat_for(&mut self, row: &Row) -> Option<&mut Seat> {
        match (&row.work, self.column.role) {
            (_, role) if row.ours_only && !role.is_ours() => None,
            (Work::Sycl, _) => self.sycl.as_mut(),
            (Work::Api(_), _) => Some(&mut self.api),
        }
    }
}

pub struct Contest {
    contestants: Vec<Contestant>,
    samples: usize,
    rematches: usize,
}

impl Contest {
    pub fn new(options: &Options) -> Result<Self> {
        let lineup = Lineup {
            options,
            variant: None,
        };
        let mut contestants = Vec::new();
        let mut enter = |role, label: &str, meaning: &str, api, sycl| {
            let column = Column {
                role,
                label: label.into(),
                meaning: meaning.into(),
            };
            contestants.push(Contestant { column, api, sycl });
        };

        if let Some(adapter) = options.adapter.as_deref() {
            let (api, sycl) = (
                lineup.loaded(Some(adapter), true)?,
                lineup.sycl(adapter, true)?,
            );
            enter(Role::Loader, "ur-rs", "ur-rs through the loader", api, sycl);
            for (index, variant) in options.env.iter().enumerate() {
                let lineup = Lineup {
                    options,
                    variant: Some(variant),
                };
                let (api, sycl) = (
                    lineup.loaded(Some(adapter), true)?,
                    lineup.sycl(adapter, true)?,
                );
                let label = format!("env{}", index + 1);
                enter(
                    Role::Variant,
                    &label,
                    &format!("ur-rs with {variant}"),
                    api,
                    sycl,
                );
            }
        }
        if let Some(library) = options.direct.as_deref() {
            let api = lineup.seat(lineup.worker(Some(library), true)?, true);
            enter(Role::Direct, "direct", "ur-rs with no loader", api, None);
        }
        let api = lineup.seat(lineup.worker(None, false)?, false);
        enter(Role::Driver, "driver", "the driver's own API", api, None);
        if let Some(peer) = options.peer.as_deref() {
            let file = (peer != Path::new("builtin")).then_some(peer);
            let shipped = options.sycl_runtime.as_ref().filter(|_| file.is_none());
            let shipped = shipped.map(|folder| folder.join("libur_adapter_opencl.so.0"));
            let sycl = match options.sycl_peer.as_ref().or(shipped.as_ref()) {
                Some(adapter) => lineup.sycl(adapter, false)?,
                None => None,
            };
            enter(
                Role::Peer,
                "peer",
                "the other adapter",
                lineup.loaded(file, false)?,
                sycl,
            );
        }
        Ok(Self {
            contestants,
            samples: options.samples.get(),
            rematches: options.rematches,
        })
    }

    pub fn columns(&self) -> Vec<Column> {
        self.contestants
            .iter()
            .map(|contestant| contestant.column.clone())
            .collect()
    }

    /// Starts the workers and names the device that they share.
    pub fn start(&mut self) -> Result<Identity> {
        self.contestants
            .iter_mut()
            .for_each(|contestant| contestant.api.spawn());
        // The driver goes first, because it knows its own version best.
        let mut contestants: Vec<_> = self.contestants.iter_mut().collect();
        contestants.sort_by_key(|contestant| contestant.column.role != Role::Driver);
        let mut hardware: Option<Identity> = None;
        for Contestant { column, api, .. } in contestants {
            match (api.identity(), &hardware) {
                (Err(reason), _) => eprintln!("{} did not start: {reason}", column.label),
                (Ok(found), None) => hardware = Some(found),
                (Ok(found), Some(first)) if found.device != first.device => {
                    eprintln!("{} runs on another device: {}", column.label, found.device);
                }
                (Ok(_), Some(_)) => {}
            }
        }
        hardware.context("no contestant could start")
    }

    /// One outcome for each column. A close row, won or lost, is played again in fresh processes.
    pub fn play(&mut self, row: &Row) -> Vec<Outcome> {
        let mut outcomes = self.play_once(row);
        if !self.is_close(&outcomes) {
            return outcomes;
        }
        for _ in 0..self.rematches {
            let seats = self.contestants.iter_mut().filter_map(|c| c.seat_for(row));
            seats.for_each(Seat::dismiss);
            let (later, mut may_go_on) = (self.play_once(row), true);
            for ((outcome, later), who) in outcomes.iter_mut().zip(later).zip(&self.contestants) {
                may_go_on &= outcome.join(later, &who.column);
            }
            if !may_go_on {
                break;
            }
        }
        outcomes
    }

    fn is_close(&self, outcomes: &[Outcome]) -> bool {
        let samples = |role| {
            let mut columns = self.contestants.iter().zip(outcomes);
            let found = columns.find(|(who, _)| who.column.role == role);
            found.map(|(_, outcome)| outcome.samples())
        };
        Role::judged(samples)
            .zip(samples(Role::Peer))
            .is_some_and(|(ours, peers)| rounds::needs_rematch(ours, peers))
    }

    /// Setting up and checking overlap; timed turns never do.
    fn play_once(&mut self, row: &Row) -> Vec<Outcome> {
        let mut seats: Vec<_> = self
            .contestants
            .iter_mut()
            .map(|c| c.seat_for(row))
            .collect();
        seats.iter_mut().flatten().for_each(|seat| seat.spawn());
        let mut players: Vec<_> = seats.into_iter().map(Player::new).collect();

        order_all(
            &mut players,
            &format!("{}{}", protocol::ROW, row.name),
            &Reply::Ready,
        );
        for round in 0..=self.samples {
            for turn in 0..players.len() {
                // Each round starts with another contestant, and the first is a warm-up.
                let next = (round + turn) % players.len();
                players[next].sample(round > 0);
            }
        }
        order_all(&mut players, protocol::CHECK, &Reply::Passed);
        let outcomes: Vec<_> = players.into_iter().map(|player| player.outcome).collect();
        self.level(&outcomes);
        outcomes
    }

    /// A row can leave a heap that slows later rows. If the peer was spared one, all start afresh.
    fn level(&mut self, outcomes: &[Outcome]) {
        let peer_sat_out = self.contestants.iter().zip(outcomes).any(|(who, outcome)| {
            who.column.role == Role::Peer && matches!(outcome, Outcome::Unsupported(_))
        });
        if peer_sat_out {
            self.contestants
                .iter_mut()
                .for_each(|who| who.api.dismiss());
        }
    }
}

/// A contestant during one row. It gives up its seat when it drops out.
struct Player<'a> {
    seat: Option<&'a mut Seat>,
    outcome: Outcome,
}

impl<'a> Player<'a> {
    fn new(mut seat: Option<&'a mut Seat>) -> Self {
        match seat.as_mut().map(|seat| seat.identity()) {
            None => Self {
                seat: None,
                outcome: Outcome::Absent,
            },
            Some(Err(reason)) => Self {
                seat: None,
                outcome: Outcome::Failed(reason),
            },
            Some(Ok(_)) => Self {
                seat,
                outcome: Outcome::Samples(Vec::new()),
            },
        }
    }

    fn sample(&mut self, keep: bool) {
        let Some(seat) = &mut self.seat else { return };
        seat.send(protocol::RUN);
        match (seat.receive(), &mut self.outcome) {
            (Reply::Value(value), Outcome::Samples(samples)) => {
                samples.extend(keep.then_some(value))
            }
            (other, _) => self.drop_out(other),
        }
    }

    fn drop_out(&mut self, reply: Reply) {
        self.outcome = match reply {
            Reply::Unsupported(reason) => Outcome::Unsupported(reason),
            Reply::Failed(reason) => Outcome::Failed(reason),
            other => Outcome::Failed(format!("unexpected reply {other}")),
        };
        if let (Some(seat), Outcome::Failed(_)) = (self.seat.take(), &self.outcome) {
            seat.dismiss();
        }
    }
}

fn order_all(players: &mut [Player], order: &str, expected: &Reply) {
    players
        .iter_mut()
        .filter_map(|player| player.seat.as_mut())
        .for_each(|seat| seat.send(order));
    for player in players {
        let reply = player.seat.as_mut().map(|seat| seat.receive());
        if let Some(reply) = reply.filter(|reply| reply != expected) {
            player.drop_out(reply);
        }
    }
}

/// Builds the workers' commands.
struct Lineup<'a> {
    options: &'a Options,
    variant: Option<&'a Variant>,
}

pub const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";

impl Lineup<'_> {
    fn seat(&self, mut command: Command, ours: bool) -> Seat {
        command.envs(
            self.variant
                .into_iter()
                .flat_map(|variant| variant.0.clone()),
        );
        let timeout = Duration::from_secs(self.options.timeout.into());
        Seat::new(command, ours, timeout, self.options.verbose)
    }

    fn worker(&self, library: Option<&Path>, ours: bool) -> Result<Command> {
        let Options {
            backend,
            quick,
            ref kernels,
            ..
        } = *self.options;
        let image = match backend {
            Backend::Cuda => "steps.fatbin",
            Backend::Opencl => "steps.spv",
        };
        let image = existing(&kernels.as_ref().context("--kernels is needed")?.join(image))?;
        let library = library.map(existing).transpose()?;
        Assignment {
            backend,
            library,
            ours,
            image,
            quick,
            list_only: false,
        }
        .command()
    }

    fn loaded(&self, adapter: Option<&Path>, ours: bool) -> Result<Seat> {
        let loader = existing(self.options.loader.as_ref().context("--loader is needed")?)?;
        let mut command = self.worker(Some(&loader), ours)?;
        search_first(
            &mut command,
            loader.parent().context("the loader has no folder")?,
        )?;
        match adapter {
            Some(adapter) => command.env(FORCE_LOAD, existing(adapter)?),
            None => command.env_remove(FORCE_LOAD),
        };
        Ok(self.seat(command, ours))
    }

    fn sycl(&self, adapter: &Path, ours: bool) -> Result<Option<Seat>> {
        let Options {
            sycl_programs: Some(programs),
            sycl_runtime: Some(runtime),
            ..
        } = self.options
        else {
            return Ok(None);
        };
        let mut command = Command::new(existing(&programs.join("workloads"))?);
        command
            .arg("serve")
            .args(self.options.quick.then_some("--quick"));
        command.env(FORCE_LOAD, existing(adapter)?);
        command.env(
            "ONEAPI_DEVICE_SELECTOR",
            format!("{}:*", self.options.backend.name()),
        );
        search_first(&mut command, &existing(runtime)?)?;
        Ok(Some(self.seat(command, ours)))
    }
}

/// Links stay unresolved, because an adapter learns its back end from its file name.
fn existing(path: &Path) -> Result<PathBuf> {
    if !path.exists() {
        bail!("{} does not exist", path.display());
    }
    Ok(std::path::absolute(path)?)
}

fn search_first(command: &mut Command, folder: &Path) -> Result<()> {
    const PATH: &str = "LD_LIBRARY_PATH";
    let inherited = env::var_os(PATH).unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
    command.env(
        PATH,
        env::join_paths([folder.to_owned()].into_iter().chain(inherited))?,
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rematch_adds_samples_and_only_our_failure_replaces_them() {
        for (role, left) in [(Role::Loader, &[][..]), (Role::Peer, &[1.0, 2.0])] {
            let column = Column {
                role,
                label: format!("{role:?}"),
                meaning: String::new(),
            };
            let mut outcome = Outcome::Samples(vec![1.0]);
            assert!(outcome.join(Outcome::Samples(vec![2.0]), &column));
            assert!(!outcome.join(Outcome::Failed("crashed".into()), &column));
            assert_eq!(outcome.samples(), left);
        }
    }
}
