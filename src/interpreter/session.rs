//! Runs of one graph that share their variables and tables.

use super::budget::Budget;
use super::hooks::Hooks;
use super::machine::Machine;
use super::plan::Plan;
use super::state::{Contents, Foresight, State, saved_bytes, table_initializers};
use super::value::Value;
use crate::Result;
use crate::graph::{Graph, NodeId, Port};
use crate::tensor::Tensor;

pub(super) struct Session<'a> {
    graph: &'a Graph,
    feeds: &'a [(Port, Tensor)],
    fed: Vec<Port>,
    seed: u64,
    /// The size of the graph's constants and inputs.
    given_bytes: usize,
    state: State,
}

impl<'a> Session<'a> {
    pub fn new(graph: &'a Graph, feeds: &'a [(Port, Tensor)], seed: u64) -> Self {
        let fed_bytes: usize = feeds.iter().map(|(_, tensor)| tensor.byte_len()).sum();
        let given_bytes =
            graph.with_bodies().map(Graph::constant_bytes).sum::<usize>() + saved_bytes(graph) + fed_bytes;
        Self {
            graph,
            feeds,
            fed: feeds.iter().map(|feed| feed.0).collect(),
            seed,
            given_bytes,
            state: State::default(),
        }
    }

    /// Fills the tables as a user would, and runs the graph as the hooks' schedule says.
    pub fn fetch(mut self, fetches: &[Port], hooks: &mut dyn Hooks) -> Result<Vec<Option<Tensor>>> {
        let (plan, schedule) = (Plan::new(self.graph, &self.fed, fetches, &[])?, hooks.schedule());
        self.run_once(&table_initializers(self.graph, &self.fed, fetches), hooks)?;
        if schedule.is_second_run {
            self.run(&plan, None, hooks)?;
        }
        if !schedule.writes_early {
            return self.run(&plan, None, hooks);
        }
        // A write that overtakes a read is known only once the graph has run.
        let before = self.state.next_run(None);
        let rehearsed = self.run(&plan, Some(Foresight::default()), hooks)?;
        let Some(foresight) = self.state.take_foresight() else { return Ok(rehearsed) };
        self.state = before;
        self.run(&plan, Some(foresight), hooks)
    }

    fn run_once(&mut self, targets: &[NodeId], hooks: &mut dyn Hooks) -> Result<()> {
        if !targets.is_empty() {
            self.run(&Plan::new(self.graph, &self.fed, &[], targets)?, None, hooks)?;
        }
        Ok(())
    }

    fn run(
        &mut self,
        plan: &Plan,
        early_writes: Option<Foresight>,
        hooks: &mut dyn Hooks,
    ) -> Result<Vec<Option<Tensor>>> {
        let mut machine = Machine::new(self.graph.library(), self.seed, Budget::new(self.given_bytes), hooks);
        machine.state = self.state.next_run(early_writes);
        let arguments = self.feeds.iter().map(|(_, tensor)| Value::Tensor(tensor.clone())).collect();
        let results = machine.run(plan, arguments, "")?;
        self.state = machine.state;
        Ok(results.into_iter().map(|result| result?.into_tensor().ok()).collect())
    }
}

/// What variables and tables hold once the init ops have run, and the initializers of the tables that are still empty.
pub(crate) fn contents_after(mut graph: Graph, mut contents: Contents, init_ops: &[NodeId]) -> Result<Contents> {
    let mut run = |targets: &dyn Fn(&Graph) -> Vec<NodeId>| {
        contents.attach_to(&mut graph);
        let mut session = Session::new(&graph, &[], 0);
        session.run_once(&targets(&graph), &mut ()).map(|()| contents.update(&session.state))
    };
    run(&|_| init_ops.to_vec())?;
    run(&|graph| table_initializers(graph, graph.inputs(), graph.outputs()))?;
    Ok(contents)
}
