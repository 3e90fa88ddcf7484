//! The `features` group: a small and a large row for each.

use anyhow::Result;
use ur_sys::ur_usm_type_t as Kind;

use super::{
    Group, allocation, arguments, host, native,
    table::{KIB, MIB, TIE, Table},
    transfers,
};
use crate::worker::Bench;

type Work = fn(&Bench, usize) -> Result<()>;

const USUAL: &[usize] = &[4 * KIB, 64 * MIB];
const MAPPABLE: &[usize] = &[2 * MIB, 256 * MIB];
/// The large row is in `core`.
const SMALL: &[usize] = &[4 * KIB];

#[rustfmt::skip]
const SIZED: &[(&str, &str, &[usize], Work)] = &[
    ("fill-wide", "fill with a 128-byte pattern", SMALL, |b, n| transfers::fill(b, n, 128)),
    ("fill-2d", "2D fill", SMALL, transfers::fill_2d),
    ("copy-2d", "2D copy on the device", USUAL, transfers::copy_2d),
    ("read-rect", "read a rectangle of a buffer", USUAL, transfers::read_rect),
    ("map", "map a buffer, write, unmap", USUAL, transfers::map),
    ("image-write", "write an image", USUAL, transfers::write_image),
    ("image-read", "read an image", USUAL, transfers::read_image),
    ("alloc-ordered", "stream-ordered allocate and free", USUAL,
        |b, n| allocation::ordered(b, Kind::DEVICE, n)),
    ("alloc-ordered-host", "stream-ordered allocate and free, host", USUAL,
        |b, n| allocation::ordered(b, Kind::HOST, n)),
    ("alloc-ordered-shared", "stream-ordered allocate and free, shared", &[4 * KIB, MIB],
        |b, n| allocation::ordered(b, Kind::SHARED, n)),
    ("virtual", "reserve, back, map and undo", MAPPABLE, allocation::virtual_memory),
    ("alloc-pool", "allocate from a pool and free", USUAL, allocation::pooled),
    ("alloc-zeroed", "make a zeroing pool, allocate and undo", USUAL, allocation::zeroed),
    ("register", "register host memory and undo", USUAL, allocation::registered),
    ("imported", "copy from imported host memory", USUAL, transfers::upload_imported),
    ("export", "allocate exportable memory, export and free", USUAL, allocation::exported),
    ("ipc-handle", "get and put a handle for other processes", USUAL, allocation::offered),
    ("ipc-physical", "share physical memory, open, map and undo", MAPPABLE, allocation::shared_physical),
    ("native-buffer", "a buffer from its native handle", USUAL, native::buffer),
    ("native-image", "an image from its native handle", USUAL, native::image),
];

#[rustfmt::skip]
const COUNTED: &[(&str, &str, Work)] = &[
    ("native-context", "a context from its native handle, N at once", native::context),
    ("native-kernel", "a kernel from its native handle, N at once", native::kernel),
    ("signal", "launch then signal a reusable event, a wait every N", host::signals),
    ("ipc-event", "launch then signal a shared event, a wait every N", host::shared_signals),
    ("host-task", "launch then host task, a wait every N", host::tasks),
    ("callback", "launch with a callback, a wait every N", host::callbacks),
];

pub fn list(t: &mut Table) {
    t.group = Group::Features;
    for &(name, title, sizes, work) in SIZED {
        for &bytes in sizes {
            t.sized(name, title, bytes, work).target(TIE);
        }
    }
    for &(name, title, work) in COUNTED {
        for count in [1, 1000] {
            t.counted(name, title, count, work).target(TIE);
        }
    }
    for bytes in [1024, 32_752] {
        let title = format!("launch with {bytes} bytes of arguments");
        t.row(&format!("arguments-{bytes}"), &title, move |b| {
            arguments::wide(b, bytes)
        })
        .target(TIE);
    }
}
