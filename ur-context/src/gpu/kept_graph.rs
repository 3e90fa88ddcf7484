//! A chain of launches as a graph, which runs again with other ranges and arguments.

use ur_core::Result;
use ur_driver::gpu::{Device, Executable, Function, Graph, Launch, Node, Shape, Stream};

pub(super) struct KeptGraph {
    executable: Executable,
    _graph: Graph,
    /// Each node, with the shape and arguments that it has now.
    nodes: Vec<(Node, Shape, Vec<u8>)>,
}

impl KeptGraph {
    pub fn new<'a>(
        device: &'static Device,
        launches: impl ExactSizeIterator<Item = Launch<'a>>,
    ) -> Result<Self> {
        let mut graph = Graph::new(device)?;
        let mut nodes = Vec::<(Node, Shape, Vec<u8>)>::with_capacity(launches.len());
        for launch in launches {
            let previous = nodes.last().map(|(node, ..)| *node);
            nodes.push((
                graph.add_launch(&launch, previous.as_slice())?,
                launch.shape,
                launch.arguments.to_vec(),
            ));
        }
        Ok(Self {
            executable: graph.instantiate()?,
            _graph: graph,
            nodes,
        })
    }

    pub fn functions(&self) -> impl Iterator<Item = Function> {
        self.nodes.iter().map(|(_, shape, _)| shape.function)
    }

    /// Runs as many of `launches` as there are nodes.
    pub fn run<'a>(
        &mut self,
        launches: impl IntoIterator<Item = Launch<'a>>,
        stream: &Stream,
    ) -> Result<()> {
        for ((node, shape, bytes), launch) in self.nodes.iter_mut().zip(launches) {
            if *shape != launch.shape || bytes != launch.arguments {
                // A change that fails leaves the arguments unknown.
                bytes.clear();
                self.executable.set_launch(*node, &launch)?;
                *shape = launch.shape;
                bytes.extend_from_slice(launch.arguments);
            }
        }
        self.executable.run(stream)
    }
}
