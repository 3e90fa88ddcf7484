//! The sink that collects the steps of one recorded command.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use ur_context::gpu::{Context, Fence, HostWork, Schedule, Station};
use ur_core::{Fallible, Result};
use ur_driver::gpu::{Function, Graph, Launch, Shape, Transfer};
use ur_event::Command;
use ur_queue::gpu::{Migrant, Sink};

pub(super) struct Lowering<'a> {
    context: &'a Context,
    slot: usize,
    steps: SmallVec<Held, 1>,
    arguments: SmallVec<u8, 256>,
    offsets: SmallVec<u32, 16>,
    /// Each with whether the command writes it.
    pub migrants: SmallVec<(Arc<dyn Migrant>, bool), 4>,
    /// Whether a graph has a kind of node for every step.
    pub fits_graph: bool,
    pub has_variable_steps: bool,
    wants_twin: bool,
    /// The prompt twin of the command's one launch.
    pub twin: Option<Function>,
}

enum Held {
    Launch(Shape, Range<usize>, Range<usize>),
    Transfer(Transfer),
}

pub(super) enum Step<'a> {
    Launch(Launch<'a>),
    Transfer(&'a Transfer),
}

impl<'a> Lowering<'a> {
    pub fn of(
        command: &dyn Command,
        context: &'a ur_context::Context,
        slot: usize,
    ) -> Result<Self> {
        Self::with_twin(command, context, slot, false)
    }

    pub fn with_twin(
        command: &dyn Command,
        context: &'a ur_context::Context,
        slot: usize,
        wants_twin: bool,
    ) -> Result<Self> {
        let mut lowering = Self {
            context: context.native.gpu()?,
            slot,
            steps: SmallVec::new(),
            arguments: SmallVec::new(),
            offsets: SmallVec::new(),
            migrants: SmallVec::new(),
            fits_graph: true,
            has_variable_steps: false,
            wants_twin,
            twin: None,
        };
        command.gpu(&mut lowering)?;
        Ok(lowering)
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step<'_>> {
        self.steps.iter().map(|step| match step {
            Held::Launch(shape, arguments, offsets) => Step::Launch(Launch {
                shape: *shape,
                arguments: &self.arguments[arguments.clone()],
                offsets: &self.offsets[offsets.clone()],
            }),
            Held::Transfer(transfer) => Step::Transfer(transfer),
        })
    }
}

impl Sink for Lowering<'_> {
    fn context(&self) -> &Context {
        self.context
    }

    fn station(&self) -> &Arc<Station> {
        &self.context.stations[self.slot]
    }

    fn slot(&self) -> usize {
        self.slot
    }

    fn is_recording(&self) -> bool {
        true
    }

    fn bring_each_time(&mut self, memory: Arc<dyn Migrant>, writes: bool) {
        self.migrants.push((memory, writes));
    }

    fn note_variable_steps(&mut self) {
        self.has_variable_steps = true;
    }

    fn offer_twin(&mut self, twin: &dyn Fn() -> Option<Function>) {
        self.twin = self.wants_twin.then(twin).flatten();
    }

    fn follow(&mut self, _: &Fence) -> Result<()> {
        self.fits_graph = false;
        Ok(())
    }

    fn is_batching(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        let mut shape = launch.shape;
        // Only a permission, which a graph has no use for.
        shape.options.early_start = false;
        self.fits_graph &= shape.options.is_plain();
        let starts = (self.arguments.len(), self.offsets.len());
        self.arguments.try_extend_from_slice(launch.arguments)?;
        self.offsets.try_extend_from_slice(launch.offsets)?;
        self.steps.try_push(Held::Launch(
            shape,
            starts.0..self.arguments.len(),
            starts.1..self.offsets.len(),
        ))
    }

    fn transfer(&mut self, transfer: Transfer) -> Result<()> {
        let station = self.station();
        // Where host and device take turns with shared memory, a node would have to say who has it.
        let is_barred =
            !station.limits().concurrent_shared && station.raw().copies_shared(&transfer)?;
        self.fits_graph &= Graph::takes(&transfer) && !is_barred;
        self.steps.try_push(Held::Transfer(transfer))
    }

    /// A graph's own host nodes may not call the driver, as a host task may.
    fn host(&mut self, _: Schedule, _: HostWork) -> Result<()> {
        self.fits_graph = false;
        Ok(())
    }
}
