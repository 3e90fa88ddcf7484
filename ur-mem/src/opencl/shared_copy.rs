//! A copy within the host's memory that the helper threads take chunks of.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ur_core::host_copy::Boxes;

use crate::helpers::{self, Chore, Patience};

const CHUNK: usize = 128 << 10;

struct SharedCopy {
    boxes: Boxes,
    chunks: usize,
    taken: AtomicUsize,
    copied: AtomicUsize,
}

impl Chore for SharedCopy {
    fn wants_help(&self) -> bool {
        self.taken.load(Ordering::Relaxed) < self.chunks
    }

    fn help(&self) -> bool {
        let index = self.taken.fetch_add(1, Ordering::Relaxed);
        if index < self.chunks {
            let end = self.boxes.extent.bytes().min((index + 1) * CHUNK);
            self.boxes.copy_part(index * CHUNK..end);
            self.copied.fetch_add(1, Ordering::Release);
        }
        index < self.chunks
    }
}

/// When it returns, no thread touches the memory.
pub(super) fn run(boxes: Boxes) {
    let copy = Arc::new(SharedCopy {
        boxes,
        chunks: boxes.extent.bytes().div_ceil(CHUNK),
        taken: AtomicUsize::new(0),
        copied: AtomicUsize::new(0),
    });
    helpers::call(copy.clone());
    while copy.help() {}
    helpers::dismiss(&*copy);
    let mut patience = Patience::default();
    while copy.copied.load(Ordering::Acquire) < copy.chunks {
        patience.wait();
    }
}
