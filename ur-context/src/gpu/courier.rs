//! Moves a few words between the host and an idle device, sooner than the driver's copy and wait.
//!
//! A kept graph of one kernel does the copy, and writes a receipt for each word into pinned memory.
//! The caller watches for those, so it does not pay for the driver's signal at the kernel's end.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU64, Ordering};

use ur_core::{Addr, Result, clock};
use ur_driver::gpu::{
    Device, Executable, Function, Graph, Launch, LaunchOptions, Memory, MemoryKind, Node, Shape,
    Stream,
};

const WORD: usize = 4;
const MOST_WORDS: usize = 64;
/// Several round trips. After that the device is busy or has failed, and the driver does the waiting.
const PATIENCE_NS: u64 = 30_000;

/// The kernel's parameters, as `builtin.ptx` lists them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
struct Errand {
    target: usize,
    source: usize,
    receipts: usize,
    words: usize,
    parcel: [u8; MOST_WORDS * WORD],
}

pub struct Courier {
    executable: Executable,
    _graph: Graph,
    node: Node,
    function: Function,
    /// What the node does now, unless a change to it has failed.
    errand: Option<Errand>,
    receipts: Memory,
}

impl Errand {
    fn new(target: Addr, source: Addr, size: usize, receipts: &Memory) -> Self {
        Self {
            target: target.0,
            source: source.0,
            receipts: receipts.address.0,
            words: size / WORD,
            parcel: [0; _],
        }
    }

    fn launch(&self, function: Function) -> Launch<'_> {
        Launch {
            shape: Shape {
                function,
                grid: [1; 3],
                block: [MOST_WORDS as u32, 1, 1],
                shared: 0,
                options: LaunchOptions::default(),
            },
            // SAFETY: it is plain data with no padding.
            arguments: unsafe {
                std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>())
            },
            offsets: &[0, 8, 16, 24, 32],
        }
    }
}

impl Courier {
    pub(super) fn new(device: &'static Device, function: Function) -> Result<Self> {
        let receipts = Memory::new(device, MemoryKind::Host, size_of::<[u64; MOST_WORDS]>())?;
        let errand = Errand::new(Addr(0), Addr(0), 0, &receipts);
        let mut graph = Graph::new(device)?;
        Ok(Self {
            node: graph.add_launch(&errand.launch(function), &[])?,
            executable: graph.instantiate()?,
            _graph: graph,
            function,
            errand: Some(errand),
            receipts,
        })
    }

    /// Whether it can move `size` bytes at this address of the device's.
    #[inline]
    pub fn carries(address: Addr, size: usize) -> bool {
        size <= MOST_WORDS * WORD && (address.0 | size).is_multiple_of(WORD)
    }

    /// Returns once `bytes` are in device memory at `target`.
    pub fn deliver(&mut self, stream: &Stream, target: Addr, bytes: &[u8]) -> Result<()> {
        let mut errand = Errand::new(target, Addr(0), bytes.len(), &self.receipts);
        errand.parcel[..bytes.len()].copy_from_slice(bytes);
        self.run(stream, &errand).map(drop)
    }

    /// Fills `bytes` from device memory at `source`.
    pub fn fetch(&mut self, stream: &Stream, source: Addr, bytes: &mut [u8]) -> Result<()> {
        let errand = Errand::new(Addr(0), source, bytes.len(), &self.receipts);
        let receipts = self.run(stream, &errand)?;
        for (word, receipt) in bytes.as_chunks_mut::<WORD>().0.iter_mut().zip(receipts) {
            *word = (receipt.load(Ordering::Relaxed) as u32).to_ne_bytes();
        }
        Ok(())
    }

    fn run(&mut self, stream: &Stream, errand: &Errand) -> Result<&[AtomicU64]> {
        // SAFETY: the memory is ours and aligned, and the device writes each word whole.
        let receipts: &[AtomicU64; MOST_WORDS] = unsafe { &*self.receipts.address.pointer() };
        let receipts = &receipts[..errand.words];
        for receipt in receipts {
            receipt.store(0, Ordering::Release);
        }
        if self.errand.as_ref() != Some(errand) {
            self.errand = None;
            self.executable
                .set_launch(self.node, &errand.launch(self.function))?;
        }
        self.executable.run(stream)?;
        self.errand = Some(*errand);

        let deadline = clock::now() + PATIENCE_NS;
        while !receipts.iter().all(|it| it.load(Ordering::Acquire) != 0) {
            if clock::now() > deadline {
                stream.synchronize()?;
                break;
            }
            spin_loop();
        }
        Ok(receipts)
    }
}
