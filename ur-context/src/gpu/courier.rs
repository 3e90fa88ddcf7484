//! Makes small copies between the host and an idle device, sooner than the driver's copy and wait.
//!
//! The device writes receipts into pinned memory, and the caller watches for those. That spares it the
//! driver's own signal, which also covers all earlier work, and so is only needless on an idle lane.

use std::hint::spin_loop;
use std::iter::once;
use std::sync::atomic::{AtomicU64, Ordering};

use ur_core::{Addr, Result, clock};
use ur_driver::gpu::{
    Device, Function, Launch, LaunchOptions, Memory, MemoryKind, Shape, Stream, Transfer,
};

use super::kept_graph::KeptGraph;

const WORD: usize = 4;
const MOST_WORDS: usize = 64;
/// Several round trips. After that the device is busy or has failed, and the driver does the waiting.
const PATIENCE_NS: u64 = 30_000;

/// The values of the kernel's parameters, as `builtin.ptx` lists them.
type Arguments = [[u8; 8]; 3];

pub struct Courier {
    /// A graph of the one kernel that fetches.
    graph: KeptGraph,
    function: Function,
    receipts: Memory,
}

fn launch(function: Function, arguments: &Arguments) -> Launch<'_> {
    Launch {
        shape: Shape {
            function,
            grid: [1; 3],
            block: [MOST_WORDS as u32, 1, 1],
            shared: 0,
            options: LaunchOptions::default(),
        },
        arguments: arguments.as_flattened(),
        offsets: &[0, 8, 16],
    }
}

impl Courier {
    pub(super) fn new(device: &'static Device, function: Function) -> Result<Self> {
        let receipts = Memory::new(device, MemoryKind::Host, size_of::<[u64; MOST_WORDS]>())?;
        let arguments = Arguments::default();
        Ok(Self {
            graph: KeptGraph::new(device, once(launch(function, &arguments)))?,
            function,
            receipts,
        })
    }

    /// Copies to device memory, and returns once the copy has ended.
    pub fn deliver(
        &mut self,
        stream: &Stream,
        target: Addr,
        source: Addr,
        size: usize,
    ) -> Result<()> {
        stream.transfer(&Transfer::Copy {
            target,
            source,
            size,
        })?;
        let receipt = Transfer::Fill {
            target: self.receipts.address,
            value: 1,
            unit: WORD,
            count: 1,
        };
        let receipts = blank(&mut self.receipts, 1);
        match stream.transfer(&receipt) {
            Ok(()) => wait(stream, receipts),
            Err(_) => stream.synchronize(),
        }
    }

    #[inline]
    pub fn can_fetch(source: Addr, size: usize) -> bool {
        size <= MOST_WORDS * WORD && (source.0 | size).is_multiple_of(WORD)
    }

    /// Fills `bytes` from device memory. Each word comes inside its own receipt.
    pub fn fetch(&mut self, stream: &Stream, source: Addr, bytes: &mut [u8]) -> Result<()> {
        let words = bytes.as_chunks_mut::<WORD>().0;
        let arguments = [source.0, self.receipts.address.0, words.len()].map(usize::to_ne_bytes);
        let receipts = blank(&mut self.receipts, words.len());
        self.graph
            .run([launch(self.function, &arguments)], stream)?;
        wait(stream, receipts)?;
        for (word, receipt) in words.iter_mut().zip(receipts) {
            *word = (receipt.load(Ordering::Relaxed) as u32).to_ne_bytes();
        }
        Ok(())
    }
}

fn blank(receipts: &mut Memory, count: usize) -> &[AtomicU64] {
    // SAFETY: the memory is ours and aligned, and the device writes each receipt with one store.
    let all: &[AtomicU64; MOST_WORDS] = unsafe { &*receipts.address.pointer() };
    for receipt in &all[..count] {
        receipt.store(0, Ordering::Release);
    }
    &all[..count]
}

fn wait(stream: &Stream, receipts: &[AtomicU64]) -> Result<()> {
    let deadline = clock::now() + PATIENCE_NS;
    while receipts.iter().any(|it| it.load(Ordering::Acquire) == 0) {
        if clock::now() > deadline {
            return stream.synchronize();
        }
        spin_loop();
    }
    Ok(())
}
