//! What streams and graphs run.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::graph::UserObject;
use super::module::Launch;
use super::transfer::{Fill, Transfer};
use super::{Handle, State, clock};
use crate::error::Result;
use crate::ptx::{self, Grid, Progress, Window};

/// Takes the code of the context's fault, or 0.
pub type HostFunction = Arc<dyn Fn(i32) + Send + Sync>;

#[derive(Clone)]
pub enum Work {
    Nothing,
    Kernel(Rc<Launch>),
    Transfer(Rc<Transfer>),
    Fill(Fill),
    Host(HostFunction),
    /// Notes the time.
    Stamp(Rc<Cell<u64>>),
    Allocate(u64),
    Free(u64),
    /// Blocks until the test holds for the `size` bytes at the address.
    Await {
        address: u64,
        size: usize,
        test: Rc<dyn Fn(u64) -> bool>,
    },
    /// Keeps a graph's objects alive until its launch ends.
    Keep {
        _objects: Vec<Rc<UserObject>>,
    },
}

/// The addresses that work is known to use, and whether it may write them.
pub type Footprint = SmallVec<(Range<u64>, bool), 2>;

/// A context's view of the machine.
struct View<'a>(&'a State, Handle);

// SAFETY: regions own their storage, and cannot be removed while the state is borrowed.
// Registered memory stays valid by the application's promise.
unsafe impl ptx::Device for View<'_> {
    fn window(&self, address: u64) -> Result<Window> {
        self.0.kernel_window(self.1, address)
    }

    fn image(&self, handle: u64) -> Option<&ptx::texture::Image> {
        self.0.images.0.get(&handle).map(|object| &object.image)
    }
}

impl State {
    pub(super) fn footprint(&self, work: &Work) -> Footprint {
        match work {
            Work::Kernel(launch) => {
                let words = launch
                    .parameters
                    .as_chunks()
                    .0
                    .iter()
                    .map(|word| u64::from_le_bytes(*word));
                words
                    .filter(|&word| self.memory.find(word).is_some())
                    .take(8)
                    .map(|word| (word..word + 1, true))
                    .collect()
            }
            Work::Transfer(copy) => [
                (copy.from.span(copy.extent), false),
                (copy.to.span(copy.extent), true),
            ]
            .into(),
            Work::Fill(fill) => [(fill.to.span(fill.extent()), true)].into_iter().collect(),
            Work::Free(address) => self
                .memory
                .find(*address)
                .map(|region| (region.start..region.end(), true))
                .into_iter()
                .collect(),
            _ => Footprint::new(),
        }
    }

    /// Does one time slice of anything but a host function.
    pub(super) fn perform(&mut self, work: &Work, grid: &mut Grid) -> Result<Progress> {
        match work {
            Work::Kernel(launch) => {
                let module = &launch.module;
                let code = (&module.program, &module.program.kernels[launch.kernel]);
                return grid.run(
                    code,
                    &module.addresses,
                    &launch.parameters,
                    &launch.shape,
                    &View(self, module.context),
                );
            }
            Work::Transfer(copy) => copy.perform(&self.memory)?,
            Work::Fill(fill) => fill.perform(&self.memory)?,
            Work::Stamp(time) => time.set(clock()),
            Work::Allocate(address) => self
                .memory
                .regions
                .get_mut(address)
                .into_iter()
                .for_each(|region| region.usable = true),
            Work::Free(address) => _ = self.memory.regions.remove(address),
            Work::Await {
                address,
                size,
                test,
            } => {
                let mut bytes = [0; 8];
                self.memory.read(*address, &mut bytes[..*size])?;
                if !test(u64::from_le_bytes(bytes)) {
                    return Ok(Progress::Blocked);
                }
            }
            Work::Nothing | Work::Host(_) | Work::Keep { .. } => {}
        }
        Ok(Progress::Done)
    }
}
