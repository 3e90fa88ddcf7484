//! A row for launches with large arguments.

use anyhow::{Result, ensure};

use crate::{
    api::{Launch, QueueKind::InOrder, Unsupported},
    options::Backend,
    script::REPEATED,
    worker::Bench,
};

pub fn wide(bench: &Bench, bytes: usize) -> Result<()> {
    let (ur, assignment) = (bench.api.ur()?, &bench.assignment);
    ensure!(
        matches!(assignment.backend, Backend::Cuda),
        Unsupported("a large argument")
    );
    let image = std::fs::read(assignment.image.with_file_name("wide.fatbin"))?;
    let kernel = &ur.wide_kernel(image.leak(), bytes)?;
    let (lane, count) = (bench.lane(InOrder, REPEATED)?, bench.count(500));
    let (launches, mut argument) = (lane.launches(0..count), vec![0; bytes - size_of::<usize>()]);
    let calls = bench.measure(count, || {
        for launch in &launches {
            ur.launch_wide(&lane.queue, &Launch { kernel, ..*launch }, &mut argument)?;
        }
        lane.finish()
    })?;
    lane.check_steps((0..calls).flat_map(|_| 0..count))
}
