//! The executable form of a recording, and its submission.

use smallvec::SmallVec;
use ur_core::{Backend, Fallible, Out, Ref, Result, ensure};
use ur_event::markers::Empty;
use ur_event::{Command, Enqueue, Event, Kept, Native, StandIn};
use ur_queue::Queue;
use ur_queue::gpu::{Ordering, Sink};
use ur_sys::{ur_command_t, ur_event_status_t, ur_queue_flags_t as Flags};

use crate::recording::{Form, Node, Recording, in_pieces};
use crate::{gpu, opencl};

pub(crate) struct Instance {
    /// By stage. An update may take one away, for the next submission to make again.
    executables: Vec<Option<Executable>>,
    /// Whether the program has asked for the native form, which must then exist even if it is slower.
    is_exposed: bool,
    /// The end of the last submission, which the next one follows.
    last: Option<Ref<Event>>,
}

enum Executable {
    Gpu(gpu::Executable),
    OpenCl(Box<opencl::Executable>),
}

impl Instance {
    pub fn new(recording: &mut Recording) -> Result<Self> {
        let executables = recording.stages.iter().map(|_| None).collect();
        let mut instance = Self {
            executables,
            is_exposed: false,
            last: None,
        };
        instance.complete(recording)?;
        Ok(instance)
    }

    /// Makes the executables that are missing.
    fn complete(&mut self, recording: &mut Recording) -> Result<()> {
        let Recording {
            context,
            slot,
            nodes,
            stages,
            ..
        } = recording;
        for (stage, executable) in stages
            .iter_mut()
            .zip(&mut self.executables)
            .filter(|(_, made)| made.is_none())
        {
            let (first, nodes) = (stage.nodes.start, &nodes[stage.nodes.clone()]);
            *executable = match &mut stage.form {
                Form::Alone => None,
                Form::OpenCl
                    if !self.is_exposed
                        && opencl::is_better_one_by_one(&context.devices[*slot], first, nodes) =>
                {
                    None
                }
                Form::OpenCl => Some(Executable::OpenCl(Box::new(opencl::Executable::new(
                    context, *slot, first, nodes,
                )?))),
                Form::Gpu(stage) => {
                    Some(Executable::Gpu(stage.instantiate(context, *slot, nodes)?))
                }
            };
        }
        Ok(())
    }

    /// Brings the native forms in line with a node whose command was `old`. Both have been checked.
    pub fn refresh(&mut self, recording: &mut Recording, node: usize, old: &Kept) {
        let index = recording.stage_of(node);
        let Recording {
            context,
            slot,
            nodes,
            stages,
            ..
        } = recording;
        let (stage, executable) = (&mut stages[index], &mut self.executables[index]);
        let (position, new) = (node - stage.nodes.start, &nodes[node].command);
        let is_current = match (&mut stage.form, &mut *executable) {
            (Form::Gpu(stage), Some(Executable::Gpu(executable))) => {
                stage.replace(context, *slot, position, &**old, &**new, Some(executable))
            }
            (Form::Gpu(stage), _) => stage.replace(context, *slot, position, &**old, &**new, None),
            // Drivers differ on what a change does to submissions that have not ended.
            (_, Some(Executable::OpenCl(executable))) => {
                self.last.as_ref().is_none_or(|last| {
                    last.status()
                        .is_ok_and(|status| status == ur_event_status_t::COMPLETE)
                }) && executable.replace(position, old, new)
            }
            _ => true,
        };
        if !is_current {
            *executable = None;
        }
    }

    /// Gives a launch in a GPU's graph new values and pointers, which its own arguments already have.
    pub fn set_values(
        &mut self,
        recording: &mut Recording,
        node: usize,
        values: &dyn ur_kernel::Arguments,
    ) {
        let index = recording.stage_of(node);
        let (stage, executable) = (&mut recording.stages[index], &mut self.executables[index]);
        let (position, launch) = (node - stage.nodes.start, &*recording.nodes[node].command);
        let Form::Gpu(stage) = &mut stage.form else {
            return;
        };
        let native = match executable {
            Some(Executable::Gpu(executable)) => Some(executable),
            _ => None,
        };
        if !stage.set_values(
            &recording.context,
            recording.slot,
            position,
            launch,
            values,
            native,
        ) {
            *executable = None;
        }
    }

    pub fn native_handle(&mut self, recording: &mut Recording) -> Result<usize> {
        if self.executables.len() == 1 {
            let was_exposed = std::mem::replace(&mut self.is_exposed, true);
            self.complete(recording)
                .inspect_err(|_| self.is_exposed = was_exposed)?;
        }
        match self.executables.as_slice() {
            [Some(Executable::Gpu(executable))] => Ok(executable.native_handle()),
            [Some(Executable::OpenCl(executable))] => Ok(executable.native_handle()),
            _ => Err(in_pieces()),
        }
    }

    pub fn submit(
        &mut self,
        recording: &mut Recording,
        enqueue: Enqueue,
        kind: ur_command_t,
    ) -> Result<()> {
        let queue = enqueue.queue;
        ensure!(
            queue.context == recording.context,
            ERROR_INVALID_CONTEXT,
            "the queue belongs to another context"
        );
        ensure!(
            queue.slot == recording.slot,
            ERROR_INVALID_DEVICE,
            "the queue is on another device"
        );
        if enqueue.recorder().is_some() {
            return capture(recording, enqueue, kind);
        }
        self.complete(recording)?;

        let mut stages = recording.stages.iter().zip(&self.executables);
        let pieces = stages
            .clone()
            .map(|(stage, executable)| executable.as_ref().map_or(stage.nodes.len(), |_| 1));
        let mut chain = Chain::new(queue, kind, pieces.sum());
        let follows_anyway = |last: &&Ref<Event>| chain.is_in_order && last.queue() == Some(queue);
        let last = self
            .last
            .as_ref()
            .filter(|last| !follows_anyway(last))
            .cloned();
        chain
            .waits
            .try_extend(enqueue.waits.iter().cloned().chain(last))?;
        // Intel's driver gives a native command buffer no true time but its end.
        if queue.backend() == Backend::OpenCl && queue.flags.contains(Flags::PROFILING_ENABLE) {
            chain.left += 1;
            chain.add(&Empty::COMMAND, true)?;
        }
        let sent = stages.try_for_each(|(stage, executable)| match (&stage.form, executable) {
            (Form::Gpu(stage), Some(Executable::Gpu(executable))) => {
                chain.add(&stage.run(executable), false)
            }
            (_, Some(Executable::OpenCl(executable))) => chain.add(&**executable, false),
            _ => recording.nodes[stage.nodes.clone()]
                .iter()
                .try_for_each(|node| chain.add_node(node)),
        });
        let result = sent.and_then(|()| chain.finish(enqueue.event));
        // Even a submission that failed part of the way has to be followed.
        self.last = chain.last.or(self.last.take());
        result
    }
}

/// Gives a capture the commands as they are now.
fn capture(recording: &Recording, enqueue: Enqueue, kind: ur_command_t) -> Result<()> {
    ensure!(
        recording
            .nodes
            .iter()
            .all(|node| node.signal.is_none() && node.kind != ur_command_t::ENQUEUE_NATIVE_EXP),
        ERROR_GRAPH_CAPTURE_UNSUPPORTED,
        "a command buffer with signal events or native commands cannot be captured"
    );
    let (queue, mut events) = (enqueue.queue, Vec::<Ref<Event>>::new());
    let mut is_leaf = vec![true; recording.nodes.len()];
    let start = Enqueue::for_event(queue, enqueue.waits, kind, &Empty::COMMAND)?;
    for node in &recording.nodes {
        node.after
            .iter()
            .for_each(|&earlier| is_leaf[earlier as usize] = false);
        let earlier = node.after.iter().map(|&earlier| &events[earlier as usize]);
        let waits = earlier
            .chain(&node.waits)
            .chain(node.after.is_empty().then_some(&start));
        let waits = Vec::try_gather(waits.cloned().map(Ok))?;
        events.push(Enqueue::for_event(
            queue,
            &waits,
            node.kind,
            &Unordered(&node.command),
        )?);
    }
    let leaves = events
        .into_iter()
        .zip(is_leaf)
        .filter_map(|(event, is_leaf)| is_leaf.then_some(event));
    let waits: Vec<_> = leaves.chain([start]).collect();
    Enqueue {
        queue,
        waits: &waits,
        event: enqueue.event,
    }
    .submit(kind, &Empty::COMMAND)
}

/// Submits pieces so that each follows the one before.
struct Chain<'a> {
    queue: &'a Ref<Queue>,
    kind: ur_command_t,
    is_in_order: bool,
    /// The pieces still to come.
    left: usize,
    /// What the next piece waits for.
    waits: SmallVec<Ref<Event>, 4>,
    /// On a profiling queue, the first piece's event.
    first: Option<Ref<Event>>,
    last: Option<Ref<Event>>,
}

impl<'a> Chain<'a> {
    fn new(queue: &'a Ref<Queue>, kind: ur_command_t, pieces: usize) -> Self {
        Self {
            queue,
            kind,
            is_in_order: !queue.flags.contains(Flags::OUT_OF_ORDER_EXEC_MODE_ENABLE),
            left: pieces,
            waits: SmallVec::new(),
            first: None,
            last: None,
        }
    }

    fn add(&mut self, command: &impl Command, needs_event: bool) -> Result<()> {
        let (queue, waits) = (self.queue, std::mem::take(&mut self.waits));
        let starts_span = self.first.is_none() && queue.flags.contains(Flags::PROFILING_ENABLE);
        self.left = self.left.saturating_sub(1);
        if self.is_in_order && self.left > 0 && !needs_event && !starts_span {
            return Enqueue {
                queue,
                waits: &waits,
                event: Out::default(),
            }
            .submit(self.kind, command);
        }
        let event = self
            .last
            .insert(Enqueue::for_event(queue, &waits, self.kind, command)?);
        if starts_span {
            self.first = Some(event.clone());
        }
        if !self.is_in_order {
            self.waits.push(event.clone());
        }
        Ok(())
    }

    fn add_node(&mut self, node: &Node) -> Result<()> {
        self.waits.try_extend(node.waits.iter().cloned())?;
        self.add(&Unordered(&node.command), node.signal.is_some())?;
        if let Some(Native::StandIn(StandIn::Signal(latest))) =
            node.signal.as_ref().map(|signal| &signal.native)
        {
            let _earlier = std::mem::replace(&mut *latest.lock(), self.last.clone());
        }
        Ok(())
    }

    /// Gives the event of the whole.
    fn finish(&mut self, event: Out<Ref<Event>>) -> Result<()> {
        if self.last.is_none() {
            self.add(&Empty::COMMAND, true)?;
        }
        let last = self.last.clone().expect("the last piece has an event");
        event.set(match self.first.take().filter(|first| *first != last) {
            Some(first) => Event::of_command(
                self.queue,
                self.kind,
                Native::StandIn(StandIn::Span(first, last)),
            ),
            None => last,
        });
        Ok(())
    }
}

/// A recorded command. If it was a barrier or a marker, its node's dependencies now say what it follows,
/// and it must not order the other commands of the queue that it runs on.
struct Unordered<'a>(&'a Kept);

impl Unordered<'_> {
    fn command(&self) -> &dyn Command {
        match self.0.ordering() {
            Ordering::Free(_) => &**self.0,
            _ => &Empty::COMMAND,
        }
    }
}

impl Command for Unordered<'_> {
    fn ordering(&self) -> Ordering {
        self.command().ordering()
    }

    fn gpu(&self, sink: &mut dyn Sink) -> Result<()> {
        self.command().gpu(sink)
    }

    fn opencl(&self, sink: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        self.command().opencl(sink)
    }

    fn keep(&self) -> Result<Kept> {
        self.command().keep()
    }
}
