//! What all events share: their origin and queries.

use std::sync::OnceLock;

use ur_context::Context;
use ur_core::{Backend, Error, NativeOwnership, Query, Ref, Result, native, object};
use ur_queue::Queue;
use ur_sys::{ur_command_t, ur_event_info_t, ur_event_status_t, ur_profiling_info_t};

use crate::loan::Loan;
use crate::reusable::Reusable;
use crate::wait_list::Place;
use crate::{StandIn, gpu, opencl};

#[doc(alias = "ur_event_handle_t")]
#[repr(C)]
pub struct Event {
    /// Next to the handle's header, since a long wait list reads these two and no more.
    pub(crate) place: Option<Place>,
    /// Ends before the native event can be used again.
    loan: OnceLock<Loan>,
    pub native: Native,
    origin: Origin,
    kind: ur_command_t,
}

object!(Event, ur_event_handle_t_, ERROR_INVALID_EVENT);

native!(Native { Gpu(gpu::Event) => gpu, OpenCl(opencl::Event) => opencl, StandIn(StandIn) => stand_in });

enum Origin {
    Queue(Ref<Queue>),
    Context(Ref<Context>),
}

impl Origin {
    #[inline]
    fn queue(&self) -> Option<&Ref<Queue>> {
        match self {
            Self::Queue(queue) => Some(queue),
            Self::Context(_) => None,
        }
    }
}

impl Event {
    #[inline]
    fn new(backend: Backend, origin: Origin, kind: ur_command_t, native: Native) -> Ref<Self> {
        let event = Self {
            place: Place::of(&native, origin.queue()),
            loan: OnceLock::new(),
            native,
            origin,
            kind,
        };
        Ref::new(backend, event)
    }

    pub fn of_command(queue: &Ref<Queue>, kind: ur_command_t, native: Native) -> Ref<Self> {
        Self::new(queue.backend(), Origin::Queue(queue.clone()), kind, native)
    }

    /// The event of a command in a command buffer. It counts as complete until the command first runs.
    pub fn of_recorded_command(context: &Ref<Context>, kind: ur_command_t) -> Ref<Self> {
        Self::of_context(
            context,
            kind,
            Native::StandIn(StandIn::Signal(Default::default())),
        )
    }

    pub(crate) fn of_context(
        context: &Ref<Context>,
        kind: ur_command_t,
        native: Native,
    ) -> Ref<Self> {
        let origin = Origin::Context(context.clone());
        Self::new(context.backend(), origin, kind, native)
    }

    /// A null handle gives an event that is complete.
    #[doc(alias = "urEventCreateWithNativeHandle")]
    pub fn import(
        native_event: usize,
        context: &Ref<Context>,
        properties: NativeOwnership,
    ) -> Result<Ref<Self>> {
        let native = match &context.native {
            _ if native_event == 0 => Native::StandIn(StandIn::Signal(Default::default())),
            ur_context::Native::Gpu(context) => {
                Native::Gpu(gpu::Event::import(context, native_event, properties)?)
            }
            ur_context::Native::OpenCl(context) => {
                Native::OpenCl(opencl::Event::import(context, native_event, properties)?)
            }
        };
        let lender = Loan::queue_of(native_event).filter(|queue| queue.context == *context);
        let origin = lender.map_or_else(|| Origin::Context(context.clone()), Origin::Queue);
        let kind = ur_command_t::EVENTS_WAIT;
        Ok(Self::new(context.backend(), origin, kind, native))
    }

    pub fn queue(&self) -> Option<&Ref<Queue>> {
        self.origin.queue()
    }

    pub fn context(&self) -> &Ref<Context> {
        match &self.origin {
            Origin::Queue(queue) => &queue.context,
            Origin::Context(context) => context,
        }
    }

    #[doc(alias = "urEventGetNativeHandle")]
    pub fn native_handle(&self) -> Result<usize> {
        match &self.native {
            Native::Gpu(event) => {
                let native = event.end.event()?.raw().expose_provenance();
                if let Some(queue) = self.queue().filter(|_| event.end.lane().is_some()) {
                    self.loan.get_or_init(|| Loan::new(native, queue));
                }
                Ok(native)
            }
            Native::OpenCl(event) => {
                self.queue().map_or(Ok(()), |queue| queue.flush())?;
                Ok(event.raw.native())
            }
            Native::StandIn(event) => event.native_handle(),
        }
    }

    #[doc(alias = "urEventWait")]
    pub fn wait_for_all(wait_list: &[Ref<Self>]) -> Result<()> {
        // Last first, since that usually settles the rest.
        wait_list.iter().rev().try_for_each(|event| event.wait())
    }

    pub fn wait(&self) -> Result<()> {
        match &self.native {
            Native::Gpu(event) => event.end.wait(),
            Native::OpenCl(event) => event.wait(self.queue()),
            Native::StandIn(event) => event.wait(),
        }
    }

    pub fn status(&self) -> Result<ur_event_status_t> {
        match &self.native {
            Native::Gpu(event) => event.status(),
            Native::OpenCl(event) => event.status(self.queue()),
            Native::StandIn(event) => event.status(),
        }
    }

    #[doc(alias = "urEventGetInfo")]
    pub fn info(this: &Ref<Self>, name: ur_event_info_t, query: Query) -> Result<()> {
        match name {
            ur_event_info_t::COMMAND_QUEUE => {
                let signal = Reusable::of(this).and_then(Reusable::latest);
                let queue = signal.as_ref().unwrap_or(this).queue();
                query.optional_handle(
                    queue.or_else(|| this.native.opencl().ok()?.imported_queue(this.context())),
                )
            }
            ur_event_info_t::CONTEXT => query.handle(this.context()),
            ur_event_info_t::COMMAND_TYPE => query.value(this.kind),
            ur_event_info_t::COMMAND_EXECUTION_STATUS => query.value(this.status()?),
            ur_event_info_t::REFERENCE_COUNT => query.value(this.count()),
            _ => Err(Error::unknown_query()),
        }
    }

    /// A time that has not come yet is waited for.
    #[doc(alias = "urEventGetProfilingInfo")]
    pub fn profiling_info(&self, name: ur_profiling_info_t, query: Query) -> Result<()> {
        let time = match &self.native {
            Native::Gpu(event) => event.time(name)?,
            Native::OpenCl(event) => event.time(name, self.queue())?,
            Native::StandIn(event) => return event.profiling_info(name, query),
        };
        query.value(time)
    }
}
