//! Draws a recording in Graphviz's language.

use std::any::Any;
use std::fmt::Write;

use ur_kernel::KeptLaunch;
use ur_mem::{Copy, Fill};
use ur_sys::ur_command_t as Kind;

use crate::recording::{Node, Recording};

/// Templates give kernels names of many kilobytes, so a name is wrapped, and then cut.
const LINE: usize = 80;
const LINES: usize = 12;

pub(crate) fn draw(recording: &Recording) -> String {
    let mut text = String::from("digraph recording {\n    node [shape=box];\n");
    for (index, node) in recording.nodes.iter().enumerate() {
        let lines: Vec<_> = label(node).iter().map(|line| escape(line)).collect();
        _ = writeln!(text, "    {index} [label=\"{}\"];", lines.join("\\n"));
        let mut after = node.after.clone();
        after.sort_unstable();
        after.dedup();
        after
            .iter()
            .for_each(|earlier| _ = writeln!(text, "    {earlier} -> {index};"));
    }
    text + "}\n"
}

fn label(node: &Node) -> Vec<String> {
    let command: &dyn Any = &*node.command;
    if let Some(KeptLaunch { kernel, range, .. }) = command.downcast_ref() {
        let sizes = range.global[..range.dimensions]
            .iter()
            .map(usize::to_string);
        let mut lines = wrap(&ur_core::trace::readable(kernel.name()));
        lines.push(format!("{} items", sizes.collect::<Vec<_>>().join(" x ")));
        return lines;
    }
    vec![match (
        command.downcast_ref::<Copy>(),
        command.downcast_ref::<Fill>(),
        node.kind,
    ) {
        (Some(copy), ..) => format!("copy {} bytes", copy.extent.bytes()),
        (_, Some(fill), _) => format!("fill {} bytes", fill.extent.bytes()),
        (.., Kind::USM_PREFETCH) => "prefetch".into(),
        (.., Kind::USM_ADVISE) => "advice".into(),
        (.., Kind::DEVICE_GLOBAL_VARIABLE_READ) => "read a device global".into(),
        (.., Kind::DEVICE_GLOBAL_VARIABLE_WRITE) => "write a device global".into(),
        (.., Kind::MEM_IMAGE_READ | Kind::MEM_IMAGE_WRITE | Kind::MEM_IMAGE_COPY) => {
            "image copy".into()
        }
        (.., Kind::HOST_TASK_EXP) => "host task".into(),
        (.., Kind::EVENTS_WAIT_WITH_BARRIER) => "barrier".into(),
        (.., Kind::EVENTS_WAIT | Kind::ENQUEUE_GRAPH_EXP | Kind::ENQUEUE_COMMAND_BUFFER_EXP) => {
            "marker".into()
        }
        (.., other) => other.name().into(),
    }]
}

fn wrap(name: &str) -> Vec<String> {
    let characters: Vec<char> = name.chars().collect();
    let mut lines: Vec<String> = characters
        .chunks(LINE)
        .take(LINES)
        .map(String::from_iter)
        .collect();
    lines.extend((characters.len() > LINE * LINES).then(|| "...".to_owned()));
    lines
}

/// In a quoted label, a backslash starts an escape and an ampersand an entity.
fn escape(line: &str) -> String {
    line.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        assert_eq!(escape("a\"]; \\N &lt;\n"), "a\\\"]; \\\\N &amp;lt; ");
        assert_eq!(wrap(&"é".repeat(100_000)).len(), LINES + 1);
    }
}
