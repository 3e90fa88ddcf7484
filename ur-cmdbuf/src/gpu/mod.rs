//! A stage of a recording on a GPU: one of the driver's graphs, built as commands arrive.

mod child;
mod lowering;
mod run;
mod values;

use std::sync::Arc;

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Fallible, Ref, Result, ensure, settings};
use ur_driver::gpu as driver;
use ur_event::Command;
use ur_queue::gpu::Migrant;

pub(crate) use child::add_child;
use lowering::{Lowering, Step};
pub(crate) use run::Executable;
use run::{Migrants, Run};

use crate::recording::{Form, Node, Recording, in_pieces};

type Nodes = SmallVec<driver::Node, 4>;

pub(crate) struct Stage {
    graph: driver::Graph,
    /// For each command, the node that ends it. One with no steps may have none, or its predecessor's.
    ends: Vec<Option<driver::Node>>,
    /// For each command. The graph keeps what was first recorded; updates go to executables.
    states: Vec<State>,
    migrants: Migrants,
    /// For each command, once an update has changed only its values.
    packed: Vec<Option<Box<values::Packed>>>,
    /// The last command's node, if that is a launch that no update can change.
    last_launch: Option<driver::Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    AsRecorded,
    Changed,
    /// Changed to a launch with an empty range.
    Disabled,
}

/// Checks that `launch` can take the place of a node's command.
pub(crate) fn check_update(recording: &Recording, node: usize, launch: &dyn Command) -> Result<()> {
    let lowering = Lowering::of(launch, &recording.context, recording.slot)?;
    let is_alone = || matches!(recording.stages[recording.stage_of(node)].form, Form::Alone);
    ensure!(
        (lowering.steps().len() <= 1 && lowering.fits_graph) || is_alone(),
        ERROR_UNSUPPORTED_IMAGE_FORMAT,
        "a launch that was appended without images cannot be given one whose pixels need converting"
    );
    Ok(())
}

/// Checks a command, and puts it in the last stage's graph unless it must go alone.
pub(crate) fn add(recording: &mut Recording, node: &Node) -> Result<bool> {
    let context = recording.context.clone();
    // An update could give the node a function that does not wait for the one ahead.
    let wants_twin = settings::get().threads && !node.may_change && node.after.len() == 1;
    let lowering = Lowering::with_twin(&*node.command, &context, recording.slot, wants_twin)?;
    // An update changes one node. An empty range leaves none, and an image may need several.
    let is_one_node = lowering.steps().len() == 1 && !lowering.has_variable_steps;
    if node.has_events() || !lowering.fits_graph || (node.may_change && !is_one_node) {
        return Ok(false);
    }
    let (stage, after) = open_stage(recording, &node.after)?;
    let end = stage.add_steps(&lowering, &after)?;
    let is_fixed_launch =
        !node.may_change && matches!(lowering.steps().last(), Some(Step::Launch(_)));
    stage.last_launch = end.filter(|_| is_fixed_launch);
    stage.push(end, lowering.migrants);
    Ok(true)
}

/// The stage that takes the next command, and the nodes there that end the commands `after`.
fn open_stage<'a>(recording: &'a mut Recording, after: &[u32]) -> Result<(&'a mut Stage, Nodes)> {
    let mut nodes = Nodes::new();
    nodes.make_room(after.len())?;
    if !matches!(recording.stages.last(), Some(last) if matches!(last.form, Form::Gpu(_))) {
        let station = &recording.context.native.gpu()?.stations[recording.slot];
        let graph = driver::Graph::new(station.raw())?;
        let (ends, states, migrants) = Default::default();
        recording.begin_stage(Form::Gpu(Box::new(Stage {
            packed: Vec::new(),
            graph,
            ends,
            states,
            migrants,
            last_launch: None,
        })));
    }
    let last = recording.stages.last_mut().expect("there is one now");
    let Form::Gpu(stage) = &mut last.form else {
        unreachable!("it is a graph")
    };
    // Earlier stages have ended before this one starts.
    let end_of = |&index: &u32| stage.ends[(index as usize).checked_sub(last.nodes.start)?];
    nodes.extend(after.iter().filter_map(end_of));
    // The driver refuses a dependency that is given twice.
    nodes.sort_unstable();
    nodes.dedup();
    Ok((stage, nodes))
}

/// The stage that is all of a recording.
pub(crate) fn whole(recording: &mut Recording) -> Result<&mut Stage> {
    match recording.stages.as_slice() {
        []
        | [
            crate::recording::Stage {
                form: Form::Gpu(_), ..
            },
        ] => Ok(open_stage(recording, &[])?.0),
        _ => Err(in_pieces()),
    }
}

impl Stage {
    /// Adds all the steps, each after the one before, or none.
    fn add_steps(
        &mut self,
        lowering: &Lowering,
        after: &[driver::Node],
    ) -> Result<Option<driver::Node>> {
        let mut added = Nodes::new();
        added.make_room(lowering.steps().len())?;
        for step in lowering.steps() {
            let after = added.last().map_or(after, std::slice::from_ref);
            let node = match step {
                Step::Launch(mut launch) => match (lowering.twin, self.last_launch) {
                    (Some(twin), Some(last)) if after == [last] && lowering.steps().len() == 1 => {
                        launch.shape.function = twin;
                        self.graph.add_prompt_launch(&launch, last)
                    }
                    _ => self.graph.add_launch(&launch, after),
                },
                Step::Transfer(transfer) => self.graph.add_transfer(transfer, after),
            };
            let node =
                node.inspect_err(|_| added.iter().for_each(|&node| _ = self.graph.remove(node)))?;
            added.push(node);
        }
        match (added.last(), after) {
            (None, [_, _, ..]) => self.graph.add_empty(after).map(Some),
            (last, _) => Ok(last.or(after.first()).copied()),
        }
    }

    fn push(
        &mut self,
        end: Option<driver::Node>,
        migrants: impl IntoIterator<Item = (Arc<dyn Migrant>, bool)>,
    ) {
        self.ends.push(end);
        self.packed.push(None);
        self.states.push(State::AsRecorded);
        self.migrants.add(migrants);
    }

    pub fn native_handle(&self) -> usize {
        self.graph.raw().expose_provenance()
    }

    /// `nodes` are the stage's commands as they are now.
    pub fn instantiate(
        &mut self,
        context: &Ref<Context>,
        slot: usize,
        nodes: &[Node],
    ) -> Result<Executable> {
        let station = &context.native.gpu()?.stations[slot];
        let mut executable = station.with_room(|| self.graph.instantiate())?;
        for (position, node) in nodes.iter().enumerate() {
            if self.states[position] != State::AsRecorded {
                self.states[position] = State::Changed;
                self.patch(
                    &mut executable,
                    position,
                    &Lowering::of(&*node.command, context, slot)?,
                )?;
            }
        }
        Ok(Executable::new(executable, context, slot))
    }

    /// Replaces a launch, and says whether `executable` has followed. If not, a new one is needed.
    pub fn replace(
        &mut self,
        context: &Context,
        slot: usize,
        position: usize,
        old: &dyn Command,
        new: &dyn Command,
        executable: Option<&mut Executable>,
    ) -> bool {
        if self.states[position] == State::AsRecorded {
            self.states[position] = State::Changed;
        }
        self.packed[position] = None;
        let Ok(mut new) = Lowering::of(new, context, slot) else {
            return false;
        };
        if !self.migrants.is_empty()
            && let Ok(old) = Lowering::of(old, context, slot)
        {
            self.migrants.remove(old.migrants);
        }
        self.migrants.add(new.migrants.drain(..));
        let executable = executable.and_then(Executable::unshared);
        executable.is_some_and(|executable| self.patch(executable, position, &new).is_ok())
    }

    fn patch(
        &mut self,
        executable: &mut driver::Executable,
        position: usize,
        launch: &Lowering,
    ) -> Result<()> {
        let node = self.ends[position].expect("a launch that may change has a node");
        let state = &mut self.states[position];
        let Some(Step::Launch(launch)) = launch.steps().next() else {
            *state = State::Disabled;
            return executable.set_enabled(node, false);
        };
        if std::mem::replace(state, State::Changed) == State::Disabled {
            executable.set_enabled(node, true)?;
        }
        executable.set_launch(node, &launch)
    }

    pub fn run<'a>(&'a self, executable: &'a Executable) -> Run<'a> {
        Run {
            executable,
            migrants: &self.migrants,
        }
    }
}
