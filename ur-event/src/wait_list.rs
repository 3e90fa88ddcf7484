//! Long wait lists. Their events do not fit the processor's cache, so each is read only once.

use std::num::NonZeroUsize;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ur_core::{Fallible, Ref, Result};
use ur_queue::Queue;

use crate::{Event, Native};

/// A copy of an event's place on its lane, which spares a visit to the rest of it.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    lane: NonZeroUsize,
    position: u64,
}

impl Place {
    #[inline]
    pub fn of(native: &Native, queue: Option<&Ref<Queue>>) -> Option<Self> {
        let (lane, position) = match native {
            Native::Gpu(event) => (Arc::as_ptr(event.end.lane()?).addr(), event.end.position()),
            Native::OpenCl(event) => {
                let position = event.rank()?;
                (
                    Arc::as_ptr(&queue?.native.opencl().ok()?.lane).addr(),
                    position,
                )
            }
            Native::StandIn(_) => return None,
        };
        let lane = NonZeroUsize::new(lane)?;
        Some(Self { lane, position })
    }
}

/// A GPU's positions do not count what others put on an exposed stream.
fn is_ordered_by_position(event: &Event) -> bool {
    match &event.native {
        Native::Gpu(event) => event.end.lane().is_some_and(|lane| !lane.is_exposed()),
        _ => true,
    }
}

impl Event {
    /// A list that holds a command back as `events` does, with only the latest event of each lane.
    #[inline]
    pub fn without_implied<'e>(
        events: impl Iterator<Item = Result<&'e Ref<Self>>>,
    ) -> Result<Vec<Ref<Self>>> {
        let mut kept: Vec<&Ref<Self>> = Vec::new();
        // For each lane, the index of its event in `kept`, and that event's position.
        let mut latest = FxHashMap::<_, (usize, u64)>::default();
        for event in events {
            let event = event?;
            if let Some(Place { lane, position }) = event.place {
                if let Some((index, latest)) = latest.get_mut(&lane) {
                    if position > *latest {
                        (kept[*index], *latest) = (event, position);
                    }
                    continue;
                }
                if is_ordered_by_position(event) {
                    latest.insert(lane, (kept.len(), position));
                }
            }
            kept.try_push(event)?;
        }
        Vec::try_gather(kept.into_iter().cloned().map(Ok))
    }
}
