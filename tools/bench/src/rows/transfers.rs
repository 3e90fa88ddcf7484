//! Rows that move or fill memory.

use anyhow::{Result, ensure};

use crate::{
    api::{Data, Launch, Memory, Place, Queue, Rect},
    lane::{pattern, same},
    script::{FUNCTIONS, GROUP_SIZE, Step},
    worker::Bench,
};

/// Commands before each finish, so that the wait is a small part of a device-side operation.
const BATCH: usize = 4;

fn device_copy_of(bench: &Bench, queue: &Queue, words: &[u32]) -> Result<Memory> {
    let memory = bench.api.allocate(Place::Device, size_of_val(words))?;
    bench.api.upload(queue, memory.span(), words)?;
    Ok(memory)
}

/// Changes both ends, so that a transfer that was skipped cannot pass for the one before it.
fn disturb(words: &mut [u32]) {
    for end in [0, words.len() - 1] {
        words[end] = words[end].wrapping_add(1);
    }
}

/// Times a blocking read into plain host memory, and checks what it brings.
fn time_read(
    bench: &Bench,
    expected: &[u32],
    read: impl Fn(&mut [u32]) -> Result<()>,
) -> Result<()> {
    let mut host = vec![u32::MAX; expected.len()];
    bench.measure(1, || {
        disturb(&mut host);
        read(&mut host)
    })?;
    same(&host, expected)
}

/// Times a blocking write from plain host memory, and returns what was written last.
fn time_write(
    bench: &Bench,
    bytes: usize,
    write: impl Fn(&[u32]) -> Result<()>,
) -> Result<Vec<u32>> {
    let mut host = pattern(bytes);
    bench.measure(1, || {
        disturb(&mut host);
        write(&host)
    })?;
    Ok(host)
}

fn time_batches(
    bench: &Bench,
    queue: &Queue,
    mut enqueue: impl FnMut() -> Result<()>,
) -> Result<()> {
    let batch = || {
        (0..BATCH).try_for_each(|_| enqueue())?;
        bench.api.finish(queue)
    };
    bench.measure(BATCH, batch).map(drop)
}

pub fn upload(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, memory) = (bench.queue()?, bench.api.allocate(Place::Device, bytes)?);
    let written = time_write(bench, bytes, |host| {
        bench.api.upload(&queue, memory.span(), host)
    })?;
    same(&bench.api.read(&queue, memory.span())?, &written)
}

pub fn upload_imported(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, memory) = (bench.queue()?, bench.api.allocate(Place::Device, bytes)?);
    let mut host = pattern(bytes);
    bench.api.ur()?.with_imported(&raw const host[..], || {
        let upload = || {
            disturb(&mut host);
            bench.api.upload(&queue, memory.span(), &host)
        };
        bench.measure(1, upload).map(drop)
    })?;
    same(&bench.api.read(&queue, memory.span())?, &host)
}

pub fn download(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, expected) = (bench.queue()?, pattern(bytes));
    let memory = device_copy_of(bench, &queue, &expected)?;
    time_read(bench, &expected, |host| {
        bench.api.download(&queue, host, memory.span())
    })
}

pub fn fill(bench: &Bench, bytes: usize, pattern_bytes: usize) -> Result<()> {
    let (queue, memory) = (bench.queue()?, bench.api.allocate(Place::Device, bytes)?);
    let mut tile = pattern(pattern_bytes);
    time_batches(bench, &queue, || {
        disturb(&mut tile);
        bench.api.fill(&queue, memory.span(), &tile)
    })?;
    let page = tile.repeat(4096 / pattern_bytes);
    bench
        .api
        .read(&queue, memory.span())?
        .chunks(page.len())
        .try_for_each(|found| same(found, &page))
}

/// A square of words with padding after each row. `bytes` is a power of four.
fn padded_square(bytes: usize) -> Rect {
    let side = (bytes / 4).isqrt();
    Rect {
        width: side * 4,
        height: side,
        pitch: (side * 4 + 1).next_multiple_of(512),
    }
}

/// Splits pitched memory into rows and their padding.
fn rows(words: &[u32], rect: Rect) -> impl Iterator<Item = (&[u32], &[u32])> {
    words
        .chunks(rect.pitch / 4)
        .map(move |row| row.split_at(rect.width / 4))
}

fn zeroed(bench: &Bench, queue: &Queue, bytes: usize) -> Result<Memory> {
    let memory = bench.api.allocate(Place::Device, bytes)?;
    bench.api.fill(queue, memory.span(), &[0])?;
    bench.api.finish(queue)?;
    Ok(memory)
}

/// Checks the rows of a rectangle in memory that started as zeros.
fn check_rows<'a>(
    found: &[u32],
    rect: Rect,
    expected: impl Iterator<Item = &'a [u32]>,
) -> Result<()> {
    rows(found, rect)
        .zip(expected)
        .try_for_each(|((row, padding), expected)| {
            ensure!(
                padding.iter().all(|&word| word == 0),
                "wrong result: padding was overwritten"
            );
            same(row, expected)
        })
}

pub fn fill_2d(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, rect) = (bench.queue()?, padded_square(bytes));
    let memory = zeroed(bench, &queue, rect.pitched_bytes())?;
    let mut tile = pattern(4);
    time_batches(bench, &queue, || {
        disturb(&mut tile);
        bench.api.fill_2d(&queue, memory.span(), rect, &tile)
    })?;
    let row = tile.repeat(rect.width / 4);
    check_rows(
        &bench.api.read(&queue, memory.span())?,
        rect,
        std::iter::repeat(&row[..]),
    )
}

pub fn copy_2d(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, rect) = (bench.queue()?, padded_square(bytes));
    let words = pattern(rect.pitched_bytes());
    let from = device_copy_of(bench, &queue, &words)?;
    let to = zeroed(bench, &queue, rect.pitched_bytes())?;
    time_batches(bench, &queue, || {
        bench.api.copy_2d(&queue, to.span(), from.span(), rect)
    })?;
    check_rows(
        &bench.api.read(&queue, to.span())?,
        rect,
        rows(&words, rect).map(|(row, _)| row),
    )
}

pub fn read_rect(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, rect) = (bench.queue()?, padded_square(bytes));
    let words = pattern(rect.pitched_bytes());
    let buffer = bench.api.buffer(&words)?;
    let expected = rows(&words, rect)
        .map(|(row, _)| row)
        .collect::<Vec<_>>()
        .concat();
    time_read(bench, &expected, |host| {
        bench.api.read_rect(&queue, host, &buffer, rect)
    })
}

pub fn buffer_cycle(bench: &Bench, bytes: usize) -> Result<()> {
    let (api, queue) = (bench.api, bench.queue()?);
    let kernel = api.kernel(FUNCTIONS[0].name)?;
    let (mut input, mut output, mut value) = (pattern(bytes), pattern(bytes), 0);
    bench.measure(1, || {
        value += 1;
        disturb(&mut input);
        let buffer = api.buffer(&input)?;
        api.launch(
            &queue,
            &Launch {
                kernel: &kernel,
                data: Data::Buffer(&buffer),
                value,
                items: GROUP_SIZE,
            },
        )?;
        api.read_buffer(&queue, &mut output, &buffer)
    })?;
    Step::Launch {
        function: 0,
        slots: 0..1,
        value,
    }
    .apply(&mut input);
    same(&output, &input)
}

pub fn map(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, mut expected) = (bench.queue()?, pattern(bytes));
    let buffer = bench.api.buffer(&expected)?;
    let maps = bench.measure(1, || {
        bench.api.map(&queue, &buffer, &mut disturb)?;
        bench.api.finish(&queue)
    })?;
    (0..maps).for_each(|_| disturb(&mut expected));
    let mut found = vec![0; expected.len()];
    bench.api.read_buffer(&queue, &mut found, &buffer)?;
    same(&found, &expected)
}

pub fn write_image(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, image) = (bench.queue()?, bench.api.image((bytes / 4).isqrt())?);
    let written = time_write(bench, bytes, |host| {
        bench.api.write_image(&queue, &image, host)
    })?;
    let mut found = vec![0; written.len()];
    bench.api.read_image(&queue, &mut found, &image)?;
    same(&found, &written)
}

pub fn read_image(bench: &Bench, bytes: usize) -> Result<()> {
    let (queue, image) = (bench.queue()?, bench.api.image((bytes / 4).isqrt())?);
    let expected = pattern(bytes);
    bench.api.write_image(&queue, &image, &expected)?;
    time_read(bench, &expected, |host| {
        bench.api.read_image(&queue, host, &image)
    })
}
