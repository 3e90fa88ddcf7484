//! What tests are written with.

pub mod bindless;
pub mod cuda;
pub mod data;
pub mod fixture;
pub mod gate;
pub mod heap;
pub mod images;
pub mod kernels;
pub mod memory;
pub mod opencl;
pub mod queries;
pub mod random_program;
pub mod recordings;
pub mod scenarios;
pub mod session;
pub mod simulator;
pub mod tasks;
