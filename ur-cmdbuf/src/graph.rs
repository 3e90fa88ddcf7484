//! Graphs that queues are captured into, and their executable form.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use ur_context::Context;
use ur_core::{Callback, Ref, Result, ensure, error, object};
use ur_event::Enqueue;
use ur_sys::ur_command_t;

use crate::dump;
use crate::instance::Instance;
use crate::recording::Recording;

#[doc(alias = "ur_exp_graph_handle_t")]
pub struct Graph {
    id: u64,
    pub(crate) contents: Mutex<Contents>,
    callbacks: Mutex<Vec<Callback<()>>>,
}

object!(Graph, ur_exp_graph_handle_t_, ERROR_INVALID_GRAPH);

pub(crate) struct Contents {
    pub recording: Recording,
    pub phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Idle,
    Capturing,
    /// The program has let go of it, though a capture or an executable may not have.
    Destroyed,
}

#[doc(alias = "ur_exp_executable_graph_handle_t")]
pub struct ExecutableGraph {
    /// Locked after the graph's contents.
    instance: Mutex<Instance>,
    graph: Ref<Graph>,
}

object!(
    ExecutableGraph,
    ur_exp_executable_graph_handle_t_,
    ERROR_INVALID_GRAPH
);

impl Graph {
    #[doc(alias = "urGraphCreateExp")]
    pub fn new(context: &Ref<Context>) -> Result<Ref<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let contents = Contents {
            recording: Recording::new(context, 0),
            phase: Phase::Idle,
        };
        Ok(Ref::new(
            context.backend(),
            Self {
                id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
                contents: Mutex::new(contents),
                callbacks: Mutex::default(),
            },
        ))
    }

    /// Its executables stay usable, and its callbacks wait for the last of them.
    #[doc(alias = "urGraphDestroyExp")]
    pub fn destroy(this: Ref<Self>) -> Result<()> {
        this.contents.lock().phase = Phase::Destroyed;
        Ok(())
    }

    #[doc(alias = "urGraphGetIdExp")]
    pub fn id(&self) -> Result<u64> {
        Ok(self.id)
    }

    #[doc(alias = "urGraphIsEmptyExp")]
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.contents.lock().recording.nodes.is_empty())
    }

    #[doc(alias = "urGraphSetDestructionCallbackExp")]
    pub fn on_destruction(&self, callback: Callback<()>) -> Result<()> {
        self.callbacks.lock().push(callback);
        Ok(())
    }

    /// Writes the graph in Graphviz's language.
    #[doc(alias = "urGraphDumpContentsExp")]
    pub fn dump(&self, file_path: &CStr) -> Result<()> {
        let text = dump::draw(&self.contents.lock().recording);
        std::fs::write(OsStr::from_bytes(file_path.to_bytes()), text)
            .map_err(|cause| error!(ERROR_UNKNOWN, "cannot write {file_path:?}: {cause}"))
    }

    /// Not on OpenCL: only an executable graph has a native command buffer.
    #[doc(alias = "urGraphGetNativeHandleExp")]
    pub fn native_handle(&self) -> Result<usize> {
        self.contents.lock().recording.native_handle()
    }

    #[doc(alias = "urGraphInstantiateGraphExp")]
    pub fn instantiate(this: &Ref<Self>) -> Result<Ref<ExecutableGraph>> {
        let mut contents = this.contents.lock();
        ensure!(
            contents.phase == Phase::Idle,
            ERROR_INVALID_OPERATION,
            "the graph is still being captured"
        );
        ensure!(
            !contents.recording.nodes.is_empty(),
            ERROR_INVALID_ARGUMENT,
            "the graph is empty"
        );
        let instance = Mutex::new(Instance::new(&mut contents.recording)?);
        Ok(Ref::new(
            this.backend(),
            ExecutableGraph {
                instance,
                graph: this.clone(),
            },
        ))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // A callback may free what a queued run still uses.
        if !self.callbacks.get_mut().is_empty() {
            match &self.contents.get_mut().recording.context.native {
                ur_context::Native::Gpu(context) if !ur_context::gpu::in_host_work() => {
                    _ = context.finish()
                }
                ur_context::Native::OpenCl(context) if !ur_driver::opencl::workers::is_worker() => {
                    _ = context.finish()
                }
                _ => {}
            }
        }
        self.callbacks
            .get_mut()
            .iter()
            .for_each(|callback| callback.call());
    }
}

impl ExecutableGraph {
    /// Follows every earlier submission of this executable, on whichever queue.
    #[doc(alias = "urEnqueueGraphExp")]
    pub fn enqueue(&self, enqueue: Enqueue) -> Result<()> {
        let recording = &mut self.graph.contents.lock().recording;
        self.instance
            .lock()
            .submit(recording, enqueue, ur_command_t::ENQUEUE_GRAPH_EXP)
    }

    /// Submissions already made run to their end.
    #[doc(alias = "urGraphExecutableGraphDestroyExp")]
    pub fn destroy(this: Ref<Self>) -> Result<()> {
        drop(this);
        Ok(())
    }

    #[doc(alias = "urGraphExecutableGraphGetNativeHandleExp")]
    pub fn native_handle(&self) -> Result<usize> {
        let recording = &mut self.graph.contents.lock().recording;
        self.instance.lock().native_handle(recording)
    }
}
