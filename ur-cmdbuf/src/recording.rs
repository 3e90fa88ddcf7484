//! Commands and their dependencies, for every back end.
//!
//! A recording is a list of *stages*, which run one after another. A stage is either a run of commands
//! in one native graph, or one command that goes to the queue by itself: one with events, or one that
//! the driver's graphs cannot hold. Commands only depend on earlier ones, so this order is always right.

use std::ops::Range;

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Ref, Result, ensure, error};
use ur_event::{Event, Kept};
use ur_sys::ur_command_t;

use crate::{gpu, opencl};

pub(crate) struct Recording {
    pub context: Ref<Context>,
    /// The index of its device in the context.
    pub slot: usize,
    pub nodes: Vec<Node>,
    pub stages: Vec<Stage>,
    pub opencl: opencl::Recorder,
}

pub(crate) struct Node {
    pub kind: ur_command_t,
    pub command: Kept,
    /// Earlier nodes.
    pub after: SmallVec<u32, 4>,
    pub waits: Vec<Ref<Event>>,
    pub signal: Option<Ref<Event>>,
    /// Whether it is a launch that an update can reach.
    pub may_change: bool,
}

pub(crate) struct Stage {
    pub nodes: Range<usize>,
    pub form: Form,
}

pub(crate) enum Form {
    Alone,
    Gpu(Box<gpu::Stage>),
    /// Only recorded natively when it is instantiated.
    OpenCl,
}

impl Node {
    pub fn new(kind: ur_command_t, command: Kept) -> Self {
        Self {
            kind,
            command,
            after: SmallVec::new(),
            waits: Vec::new(),
            signal: None,
            may_change: false,
        }
    }

    pub fn has_events(&self) -> bool {
        self.signal.is_some() || !self.waits.is_empty()
    }
}

impl Recording {
    pub fn new(context: &Ref<Context>, slot: usize) -> Self {
        Self {
            context: context.clone(),
            slot,
            nodes: Vec::new(),
            stages: Vec::new(),
            opencl: opencl::Recorder::default(),
        }
    }

    /// Checks a command and adds it, or fails and changes nothing. Gives its index.
    pub fn add(&mut self, node: Node) -> Result<u32> {
        self.reserve()?;
        let is_native = match &self.context.native {
            ur_context::Native::OpenCl(_) => opencl::add(self, &node)?,
            ur_context::Native::Gpu(_) => gpu::add(self, &node)?,
        };
        Ok(self.push(node, is_native))
    }

    pub fn reserve(&mut self) -> Result<()> {
        ensure!(self.nodes.len() < u32::MAX as usize, ERROR_OUT_OF_RESOURCES);
        self.nodes.try_reserve(1)?;
        Ok(self.stages.try_reserve(1)?)
    }

    /// Adds a node that is either in the last stage's native graph already, or goes alone.
    pub fn push(&mut self, node: Node, is_native: bool) -> u32 {
        let index = self.nodes.len();
        if !is_native {
            self.begin_stage(Form::Alone);
        }
        self.stages
            .last_mut()
            .expect("the node has a stage")
            .nodes
            .end += 1;
        self.nodes.push(node);
        index as u32
    }

    pub fn begin_stage(&mut self, form: Form) {
        let nodes = self.nodes.len()..self.nodes.len();
        self.stages.push(Stage { nodes, form });
    }

    /// The index of the stage that has a node.
    pub fn stage_of(&self, node: usize) -> usize {
        self.stages.partition_point(|stage| stage.nodes.end <= node)
    }

    /// Checks that `command` can take the place of a node's.
    pub fn check_update(&self, node: usize, command: &Kept) -> Result<()> {
        match &self.context.native {
            ur_context::Native::OpenCl(_) => opencl::check(self, &**command).map(drop),
            ur_context::Native::Gpu(_) => gpu::check_update(self, node, &**command),
        }
    }

    pub fn native_handle(&mut self) -> Result<usize> {
        match &self.context.native {
            ur_context::Native::OpenCl(_) => self.opencl.native_handle(),
            ur_context::Native::Gpu(_) => gpu::whole(self).map(|stage| stage.native_handle()),
        }
    }
}

/// The answer to a request for the one native graph of a recording that is not one.
pub(crate) fn in_pieces() -> ur_core::Error {
    error!(
        ERROR_UNSUPPORTED_FEATURE,
        "the recording is not one native graph: it has a command with events, or one that the driver's graphs cannot hold"
    )
}
