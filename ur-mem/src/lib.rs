//! UR memory: USM, buffers, images, samplers, copies, fills and maps.

pub mod bindless;
mod commands;
pub mod enqueue;
pub mod gpu;
mod helpers;
pub mod image;
pub mod map;
mod mem;
pub mod native_command;
pub mod opencl;
pub mod peer;
pub mod pool;
mod sampler;
pub mod usm;
pub mod virtual_memory;

pub use bindless::{ExternalMemory, ExternalSemaphore};
pub use commands::{Base, Copy, Fill, Hint, HintKind, Place};
pub use mem::{Access, HostPointer, Mem, Native};
pub use pool::Pool;
pub use sampler::{Sampler, SamplerModes};
pub use virtual_memory::PhysicalMem;
