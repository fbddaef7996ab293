//! Feeds one graph from another.

use super::Edit;
use super::edits::{check_at_hand, is_input, tensor_at};
use crate::analysis::{Analysis, evident_inputs, evident_outputs};
use crate::editor::fill_in;
use crate::graph::{Graph, Port};
use crate::ops::Operation;
use crate::support::HashSet;
use crate::transforms::interface::rename_node::check_name;
use crate::{Error, Result};

/// An input of the second graph, and the tensor of the first that feeds it.
type Link = (Port, Port);

impl Edit<'_> {
    /// Adds the nodes of `other`, under `prefix` unless that is empty. `connections` name its inputs and the tensors
    /// that feed them. By default the one output feeds the one input.
    pub fn join(&mut self, other: &Graph, connections: Option<&[(String, String)]>, prefix: &str) -> Result<()> {
        let prefix = prefix.trim_end_matches('/');
        if !prefix.is_empty() {
            check_name(prefix)?;
        }
        let declares_inputs = !(self.graph.inputs().is_empty() && other.inputs().is_empty());
        let (our_inputs, our_outputs) = (inputs(&self.graph), self.declared_outputs());
        let their_inputs = inputs(other);
        let their_outputs = if other.outputs().is_empty() { evident_outputs(other) } else { other.outputs().to_vec() };
        let links: Vec<Link> = match (connections, &their_inputs[..], &our_outputs[..]) {
            (Some(names), ..) => names
                .iter()
                .map(|(input, tensor)| Ok((other.port(input)?, self.graph.port(tensor)?)))
                .collect::<Result<_>>()?,
            (None, &[input], &[output]) => vec![(input, output)],
            (None, ..) => {
                let (inputs, outputs) = (other.list_ports(&their_inputs), self.graph.list_ports(&our_outputs));
                return Err(Error::Usage(format!(
                    "give `feeds`, to say which of the second graph's inputs ({inputs}) reads which of the first's \
                     outputs ({outputs})"
                )));
            }
        };
        self.check_links(other, &links)?;

        let graph = &mut self.graph;
        let copies = graph.absorb(other, prefix)?;
        let copy = |port: Port| copies[&port.node].port(port.index);
        let (fed, read): (HashSet<_>, HashSet<_>) = links.iter().copied().unzip();
        if declares_inputs {
            let open = their_inputs.into_iter().filter(|input| !fed.contains(input));
            graph.set_fed(our_inputs.into_iter().chain(open.map(copy)));
        }
        let unread = our_outputs.into_iter().filter(|output| !read.contains(output));
        graph.set_fetched(unread.chain(their_outputs.into_iter().map(copy)));
        let mut cut_off = Vec::new();
        for (input, source) in links {
            cut_off.extend(connect(graph, copy(input), source));
        }
        graph.remove_orphans(cut_off.into_iter().map(|port| port.node));
        self.may_reshape = true;
        Ok(())
    }

    fn check_links(&self, other: &Graph, links: &[Link]) -> Result<()> {
        let (ours, theirs) = (Analysis::default(), Analysis::default());
        let (ours, theirs) = (ours.view(&self.graph), theirs.view(other));
        let mut seen = HashSet::default();
        for &(input, source) in links {
            let (name, taken, given) = (other.port_name(input), tensor_at(theirs, input), tensor_at(ours, source));
            if !is_input(other, input) {
                return Err(Error::Usage(format!("`{name}` is not an input of the second graph")));
            }
            if !seen.insert(input) {
                return Err(Error::Usage(format!("`{name}` is fed twice")));
            }
            if !given.can_stand_for(&taken) {
                let (source, taken, given) = (ours.port_name(source), taken.describe(), given.describe());
                return Err(Error::Usage(format!("`{name}` takes {taken}, but `{source}` is {given}")));
            }
            check_at_hand(ours, source, None)?;
        }
        Ok(())
    }
}

fn inputs(graph: &Graph) -> Vec<Port> {
    if graph.inputs().is_empty() { evident_inputs(graph) } else { graph.inputs().to_vec() }
}

/// Makes `input` pass `source` on. Gives what may no longer be needed.
fn connect(graph: &mut Graph, input: Port, source: Port) -> Vec<Port> {
    let mut identity = Operation::new("Identity");
    fill_in(&mut identity, &[Analysis::default().view(graph).dtype(source)]);
    if graph.output_count(input.node) == Some(1) {
        let before = graph.disconnect(input.node);
        graph.set_operation(input.node, identity);
        graph.set_inputs(input.node, [source]);
        return before.into_iter().map(Port::from).collect();
    }
    let name = format!("{}/input_{}", graph[input.node].name(), input.index);
    let holder = graph.add(&name, identity, [source]).into();
    graph.redirect(input, holder);
    graph.set_fetched(graph.outputs().to_vec().into_iter().map(|port| if port == input { holder } else { port }));
    vec![input]
}
