//! OpenCL: the ICD loader's functions, each platform's extensions, and owned handles.
//!
//! [`call!`], [`create!`] and [`info!`] reach any function of the tables and map its errors.

mod api;
mod command_buffer;
mod device;
mod error;
mod event;
mod handle;
mod held;
mod image;
mod info;
mod kernel;
mod memory;
mod platform;
mod program;
mod queue;
mod step;
mod storage;
pub mod workers;

pub use api::{Api, Extensions, api};
pub use command_buffer::{CommandBuffer, CommandBufferSupport, Mutable, NewArgument};
pub use device::Device;
pub use error::{check, missing};
pub use handle::{Context, Event, Kernel, Mem, Program, Queue, Sampler};
pub use held::Held;
pub use image::ImageOperand;
pub use info::{Info, Plain};
pub use memory::{UsmFacts, free_count};
pub use opencl_sys as sys;
pub use platform::{Platform, Version};
pub use step::{Call, Operand, Range, Step};

pub use crate::{opencl_call as call, opencl_create as create, opencl_info as info};
