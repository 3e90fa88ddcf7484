//! Rows that take an object's native handle, make an object of it again, and release that.

use anyhow::Result;

use crate::{
    api::{Launch, QueueKind::InOrder},
    lane::{pattern, same},
    script::REPEATED,
    worker::Bench,
};

/// Times making `live` objects and then releasing them, and gives one more.
fn time_imports<T>(bench: &Bench, live: usize, import: impl Fn() -> Result<T>) -> Result<T> {
    bench.measure(live, || {
        (0..live)
            .map(|_| import())
            .collect::<Result<Vec<_>>>()
            .map(drop)
    })?;
    import()
}

pub fn context(bench: &Bench, live: usize) -> Result<()> {
    let ur = bench.api.ur()?;
    time_imports(bench, live, || ur.context_again()).map(drop)
}

pub fn kernel(bench: &Bench, live: usize) -> Result<()> {
    let (ur, lane) = (bench.api.ur()?, bench.lane(InOrder, REPEATED)?);
    let first = lane.launches(0..1).remove(0);
    let kernel = &time_imports(bench, live, || ur.kernel_again(first.kernel))?;
    bench.api.launch(&lane.queue, &Launch { kernel, ..first })?;
    lane.check_steps(0..1)
}

pub fn buffer(bench: &Bench, bytes: usize) -> Result<()> {
    let (ur, queue, expected) = (bench.api.ur()?, bench.queue()?, pattern(bytes));
    let (buffer, mut found) = (bench.api.buffer(&expected)?, vec![0; expected.len()]);
    let again = time_imports(bench, 1, || ur.buffer_again(&buffer))?;
    bench.api.read_buffer(&queue, &mut found, &again)?;
    same(&found, &expected)
}

pub fn image(bench: &Bench, bytes: usize) -> Result<()> {
    let (ur, queue, expected) = (bench.api.ur()?, bench.queue()?, pattern(bytes));
    let (image, mut found) = (
        bench.api.image(expected.len().isqrt())?,
        vec![0; expected.len()],
    );
    bench.api.write_image(&queue, &image, &expected)?;
    let again = time_imports(bench, 1, || ur.image_again(&image))?;
    bench.api.read_image(&queue, &mut found, &again)?;
    same(&found, &expected)
}
