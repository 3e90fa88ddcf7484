//! Every row, with its target on a GPU.

use anyhow::Result;

use super::{
    Group, NO_SLOWER, Row,
    Target::{AtMost, Faster, Flat, NearDriver},
    Unit, Work, allocation, host, launches, recordings, transfers,
};
use crate::{api::Place, worker::Bench};

pub(super) const KIB: usize = 1 << 10;
pub(super) const MIB: usize = 1 << 20;

/// No more than 5% slower than the peer.
pub(super) const TIE: super::Target = Faster(1.0 / 1.05);

pub fn all() -> Vec<Row> {
    let mut table = Table {
        rows: Vec::new(),
        group: Group::Core,
    };
    for part in [
        core_launches,
        core_memory,
        core_programs,
        loops,
        driver,
        cmdbuf,
        scale,
        copies,
        super::features::list,
        process,
    ] {
        part(&mut table);
    }
    table.rows
}

pub(super) struct Table {
    rows: Vec<Row>,
    /// The group of the rows that are added next.
    pub group: Group,
}

impl Table {
    fn add(&mut self, name: &str, title: &str, work: Work) -> &mut Row {
        self.rows.push(Row {
            group: self.group,
            name: name.into(),
            title: title.into(),
            work,
            driver_work: None,
            target: None,
            in_headline: self.group == Group::Core,
            ours_only: false,
            unit: Unit::Microseconds,
        });
        self.rows.last_mut().expect("just pushed")
    }

    pub fn row(
        &mut self,
        name: &str,
        title: &str,
        work: impl Fn(&Bench) -> Result<()> + 'static,
    ) -> &mut Row {
        self.add(name, title, Work::Api(Box::new(work)))
    }

    /// A row whose name and title end in a size.
    pub fn sized(
        &mut self,
        name: &str,
        title: &str,
        bytes: usize,
        work: fn(&Bench, usize) -> Result<()>,
    ) -> &mut Row {
        let (count, suffix, unit) = match bytes {
            MIB.. => (bytes / MIB, "m", "MiB"),
            KIB.. => (bytes / KIB, "k", "KiB"),
            _ => (bytes, "b", "bytes"),
        };
        let (name, title) = (
            format!("{name}-{count}{suffix}"),
            format!("{title}, {count} {unit}"),
        );
        self.row(&name, &title, move |bench| work(bench, bench.bytes(bytes)))
    }

    /// A row whose name ends in a count, and whose title has it in place of `N`.
    pub fn counted(
        &mut self,
        name: &str,
        title: &str,
        count: usize,
        work: fn(&Bench, usize) -> Result<()>,
    ) -> &mut Row {
        let (short, long) = match count {
            1000.. => (
                format!("{}k", count / 1000),
                format!("{},000", count / 1000),
            ),
            _ => (count.to_string(), count.to_string()),
        };
        self.row(
            &format!("{name}-{short}"),
            &title.replace('N', &long),
            move |bench| work(bench, bench.count(count)),
        )
    }
}

fn core_launches(t: &mut Table) {
    t.row("launch", "small launch, in-order queue", launches::plain)
        .target(Faster(3.0));
    t.row(
        "launch-event",
        "launch with an event that is released",
        launches::with_events,
    )
    .target(Faster(4.0));
    t.row(
        "launch-unordered",
        "launch, out-of-order queue",
        launches::unordered,
    )
    .target(Faster(2.0));
    t.row(
        "launch-chain",
        "chain of events, out-of-order queue",
        launches::chain,
    )
    .target(Faster(3.0));
    t.row(
        "launch-barrier",
        "launch then barrier, out-of-order queue",
        launches::with_barriers,
    )
    .target(Faster(10.0));
    t.row(
        "launch-threads",
        "8 threads, a queue each, with events",
        launches::threads_with_events,
    )
    .driver("no events", launches::threads)
    .target(Faster(8.0));
    t.row("launch-profiled", "profiled launch", launches::profiled)
        .target(Faster(1.3));
    t.row("launch-wait", "launch then wait", launches::then_finish)
        .target(NearDriver(1.05));
    t.row(
        "launch-read",
        "launch then read 4 bytes",
        launches::then_read,
    )
    .target(NearDriver(1.05));
    t.row(
        "queue-cycle",
        "create queue, launch, finish, release",
        launches::on_new_queues,
    )
    .driver("a kept queue", launches::then_finish)
    .target(Faster(1.8));
}

fn core_memory(t: &mut Table) {
    for (bytes, factor) in [(4 * KIB, 10.0), (4 * MIB, 100.0), (256 * MIB, 100.0)] {
        t.sized("alloc", "device allocate and free", bytes, |b, n| {
            allocation::cycle(b, Place::Device, n)
        })
        .target(Faster(factor))
        .outside_headline();
    }
    t.sized("alloc-host", "host allocate and free", 4 * MIB, |b, n| {
        allocation::cycle(b, Place::Host, n)
    })
    .target(Faster(100.0))
    .outside_headline();
    t.row("pointer-query", "pointer query", allocation::query)
        .target(Faster(2.0));

    for (bytes, up, down) in [(256 * MIB, 4.0, 2.5), (4 * MIB, 2.0, 2.0), (64, 1.0, 1.0)] {
        let [upload, download] = host_copies(t, bytes);
        upload.target(Faster(up));
        download.target(Faster(down));
    }

    const FILLED: usize = 256 * MIB;
    let word_fill = |b: &Bench| transfers::fill(b, b.bytes(FILLED), 4);
    t.row("fill-4", "fill 256 MiB, 4-byte pattern", word_fill)
        .target(NearDriver(1.5))
        .outside_headline();
    for width in [8, 128] {
        let fill = move |b: &Bench| transfers::fill(b, b.bytes(FILLED), width);
        t.row(
            &format!("fill-{width}"),
            &format!("fill 256 MiB, {width}-byte pattern"),
            fill,
        )
        .driver("4-byte", word_fill)
        .target(NearDriver(1.5))
        .outside_headline();
    }
    t.row("fill-2d", "2D fill of 256 MiB", |b| {
        transfers::fill_2d(b, b.bytes(FILLED))
    })
    .driver("1D", word_fill)
    .target(NearDriver(1.5))
    .outside_headline();
    t.sized(
        "buffer",
        "buffer: create, launch, read, release",
        4 * MIB,
        transfers::buffer_cycle,
    )
    .target(Faster(2.0));
}

fn host_copies(t: &mut Table, bytes: usize) -> &mut [Row; 2] {
    t.sized(
        "upload",
        "copy from plain host memory",
        bytes,
        transfers::upload,
    );
    t.sized(
        "download",
        "copy to plain host memory",
        bytes,
        transfers::download,
    );
    t.rows.last_chunk_mut().expect("just added")
}

const BUILD: &str = "command buffer of N: build, per node";
const UPDATE: &str = "command buffer of N: update and replay, per node";
const REPLAY: &str = "command buffer of N: replay, per node";

fn core_programs(t: &mut Table) {
    t.counted("build", BUILD, 1000, recordings::build)
        .target(NO_SLOWER);
    t.counted("replay", REPLAY, 1000, recordings::replay)
        .target(Faster(1.25));
    t.row(
        "list-devices",
        "list devices, whole process",
        host::list_devices,
    )
    .target(Faster(1.8));
    t.add("sycl-usm", "SYCL: small kernel on USM", Work::Sycl)
        .target(Faster(2.0));
    t.add("sycl-buffers", "SYCL: small kernel on a buffer", Work::Sycl)
        .target(Faster(1.5));
    t.add(
        "sycl-round-trip",
        "SYCL: 256 MiB buffer through a kernel",
        Work::Sycl,
    )
    .target(Faster(3.0));
}

fn loops(t: &mut Table) {
    t.group = Group::Loops;
    t.row(
        "loop-five",
        "five kernels in turn, a wait every 50",
        launches::cycle,
    )
    .target(Faster(2.0));
    t.row(
        "loop-mixed",
        "five kernels with kept events and small copies",
        launches::mixed_cycle,
    )
    .target(NO_SLOWER);
    t.row(
        "loop-unrepeating",
        "kernels in an order that never repeats",
        launches::unrepeating,
    )
    .target(TIE);
    t.row(
        "loop-event-wait",
        "launch then wait for its event",
        launches::then_wait,
    )
    .target(TIE);
    t.add(
        "sycl-cg",
        "SYCL: conjugate gradients, per iteration",
        Work::Sycl,
    )
    .target(NO_SLOWER);
    t.add(
        "sycl-stencil",
        "SYCL: 128 x 128 stencil, per time step",
        Work::Sycl,
    )
    .target(NO_SLOWER);
    t.add(
        "sycl-pipeline",
        "SYCL: array expression with temporaries",
        Work::Sycl,
    )
    .target(NO_SLOWER);
}

fn driver(t: &mut Table) {
    t.group = Group::Driver;
    t.row(
        "driver-event",
        "launch with an event",
        launches::with_events,
    )
    .driver("a plain launch", launches::plain)
    .target(NearDriver(1.2));
    t.row(
        "driver-barrier",
        "launch then barrier",
        launches::with_barriers,
    )
    .driver("a plain launch", launches::plain)
    .target(NearDriver(1.2));
    t.row(
        "driver-threads",
        "8 threads with events",
        launches::threads_with_events,
    )
    .driver("no events", launches::threads)
    .target(NearDriver(1.5));
}

fn cmdbuf(t: &mut Table) {
    t.group = Group::Cmdbuf;
    t.counted("build", BUILD, 10, recordings::build)
        .target(NO_SLOWER);
    t.counted("build", BUILD, 64, recordings::build)
        .target(NO_SLOWER);
    t.counted("replay", REPLAY, 10, recordings::replay)
        .target(NO_SLOWER);
    t.counted("update", UPDATE, 10, recordings::update)
        .target(NO_SLOWER);
    t.counted("update", UPDATE, 1000, recordings::update)
        .target(NO_SLOWER);
    t.group = Group::CmdbufLarge;
    t.counted("build", BUILD, 100_000, recordings::build)
        .target(Flat("build-1k".into()));
    t.counted("replay", REPLAY, 100_000, recordings::replay)
        .target(Flat("replay-1k".into()));
    t.counted("update", UPDATE, 100_000, recordings::update)
        .target(Flat("update-1k".into()));
}

fn scale(t: &mut Table) {
    t.group = Group::Scale;
    let mut pair = |name: &str, title, work| {
        t.counted(name, title, 10_000, work);
        t.counted(name, title, 100_000, work)
            .target(Flat(format!("{name}-10k")));
    };
    pair(
        "live-allocs",
        "free, allocate and query among N allocations",
        allocation::among_many,
    );
    pair(
        "live-events",
        "launch with an event, among N live events",
        launches::among_many_events,
    );
    pair(
        "wait-list",
        "wait list of N events, per entry",
        launches::long_wait_list,
    );
    t.counted(
        "wait-lists",
        "ten wait lists of N events in turn, per entry",
        10_000,
        launches::ten_wait_lists,
    );
}

fn copies(t: &mut Table) {
    t.group = Group::Copies;
    for kib in [4, 16, 64, 128, 256, 512, 1024, 2048, 8192, 16_384, 65_536] {
        for row in host_copies(t, kib * KIB) {
            row.target(TIE);
        }
    }
}

fn process(t: &mut Table) {
    t.group = Group::Idle;
    t.row(
        "idle-cpu",
        "CPU use once work has ended, percent of a core",
        host::idle_cpu,
    )
    .ours_only(Unit::PercentOfCore)
    .target(AtMost(0.5));
    t.group = Group::Soak;
    t.row(
        "host-memory",
        "host memory gained over ten million launches, KiB",
        host::memory_growth,
    )
    .ours_only(Unit::KibGrown)
    .target(AtMost(1024.0));
}
