//! Raises a loop's frame to a `While`.

use super::outline::{Border, HOLDS_UNRAISED, Outline, Source, UNTYPED, function_attr, gather, scope_name};
use super::regions::{Region, Regions};
use super::{Raiser, tells_live_input};
use crate::graph::{Flow, NodeId, Port};
use crate::ops::Operation;
use crate::support::{HashSet, IndexSet};
use crate::tensor::{DType, Shape, Tensor};
use crate::transforms::control::frames::{IRREGULAR_LOOP, Loop, Variable};
use crate::transforms::control::{Obstacle, is_stateful, require};

/// A loop that has been checked and can be raised.
struct Checked {
    parts: Loop,
    outside: Region,
    condition: IndexSet<NodeId>,
    body: IndexSet<NodeId>,
    height: usize,
}

impl Raiser<'_, '_> {
    pub(super) fn finish_loop(&mut self, frame: usize) {
        let enters = &self.frames.all[frame].enters;
        let Some(&enter) = enters.iter().find(|&&id| self.graph.get(id).is_some()) else { return };
        match self.check_loop(frame) {
            Ok(checked) => {
                let raised = self.raise_loop(frame, &checked);
                self.adopt_if_loose(raised, self.frames.all[frame].parent);
            }
            Err(obstacle) => self.left.add(obstacle, self.graph[enter].name()),
        }
    }

    /// The region from which all of a loop's variables start.
    fn region_around(&self, parts: &Loop) -> Option<Region> {
        let entered = |enter| self.regions.of_edges(self.graph, enter);
        let outside = entered(parts.variables[0].enter)?;
        let is_at_hand = |&enter| entered(enter).is_some_and(|region| self.regions.is_within(outside, region));
        let is_regular = parts.variables.iter().all(|variable| entered(variable.enter) == Some(outside));
        (is_regular && parts.invariants.iter().all(is_at_hand)).then_some(outside)
    }

    fn check_loop(&mut self, frame: usize) -> Result<Checked, Obstacle> {
        let parts = Loop::parse(self.graph, &self.frames.all[frame])?;
        let outside = self.region_around(&parts).ok_or("the loop is entered from different branches")?;
        let (graph, regions, top) = (&*self.graph, &self.regions, Regions::top_of(frame));
        let is_in_body = |id: NodeId| {
            let branch = regions.branch(regions.of(id));
            branch.is_some_and(|(test, taken)| test.region == top && test.steers_loop(graph) && taken == 1)
        };
        let advances = parts.variables.iter().all(|variable| is_in_body(variable.next));
        require(advances && regions.of(parts.cond) == top, IRREGULAR_LOOP)?;
        self.entered_from.insert(frame, outside);

        let merges = parts.variables.iter().map(|variable| variable.merge);
        let given: HashSet<_> = merges.chain(parts.invariants.iter().copied()).collect();
        require(given.iter().all(|&id| graph[id].operation().plain_output_dtype(0).is_some()), UNTYPED)?;
        let loose = self.loose_effects.remove(&frame).unwrap_or_default();
        let (in_body, in_condition): (Vec<_>, Vec<_>) = loose.into_iter().partition(|&id| is_in_body(id));
        let is_inside = |id| !given.contains(&id) && (regions.of(id) == top || is_in_body(id));
        let condition = gather(graph, in_condition.iter().copied().chain([parts.cond]), is_inside);
        let body = gather(graph, parts.variables.iter().map(|variable| variable.next).chain(in_body), is_inside);
        require(in_condition.iter().all(|id| condition.contains(id)), IRREGULAR_LOOP)?;
        for &id in condition.iter().chain(&body) {
            let node = &graph[id];
            let is_own = matches!(node.flow(), None | Some(Flow::LoopCond | Flow::NextIteration));
            require(is_own || parts.steers(graph, id), HOLDS_UNRAISED)?;
            require(node.predecessors().all(|source| is_inside(source) || given.contains(&source)), HOLDS_UNRAISED)?;
            self.functions.check_movable(node)?;
        }
        // The body works out again what it reads of the condition.
        let repeats_state = body.iter().any(|&id| !is_in_body(id) && is_stateful(&graph[id]));
        require(!repeats_state, "the loop's body reads a stateful op of its condition")?;
        let height = self.height_above(condition.iter().chain(&body))?;
        let exits: HashSet<_> = parts.exits.iter().map(|&(exit, _)| exit).collect();
        let leaks = self.reached_from_enters(frame, &exits).into_iter().any(|id| self.graph[id].is_pinned());
        require(!leaks, "an output reads a tensor in the loop, and not through an Exit")?;
        Ok(Checked { parts, outside, condition, body, height })
    }

    /// The frame's `Enter`s, and all that they lead to short of `exits`.
    fn reached_from_enters(&self, frame: usize, exits: &HashSet<NodeId>) -> Vec<NodeId> {
        let mut inside: IndexSet<_> = self.frames.all[frame].enters.iter().copied().collect();
        inside.retain(|&id| self.graph.get(id).is_some());
        let mut visited = 0;
        while let Some(&id) = inside.get_index(visited) {
            let node = &self.graph[id];
            let readers = node.uses().iter().map(|used| used.node).chain(node.control_users());
            inside.extend(readers.filter(|reader| !exits.contains(reader)));
            visited += 1;
        }
        inside.into_iter().collect()
    }

    /// The `While`'s inputs, and what its body makes of each.
    fn loop_border(&mut self, checked: &Checked) -> (Border, Vec<Source>) {
        let (mut border, mut results) = (Border::default(), Vec::new());
        let graph = &*self.graph;
        let start = |enter: NodeId| graph[enter].input(0).expect("parsing has counted the inputs");
        let dtype = |id: NodeId| graph[id].operation().plain_output_dtype(0).expect("the types have been checked");
        for variable in &checked.parts.variables {
            border.add_variable(variable.merge.into(), start(variable.enter), dtype(variable.merge));
            border.controls.extend(graph[variable.enter].controls());
            results.push(Source::Tensor(variable.next.into()));
        }
        for &enter in &checked.parts.invariants {
            border.capture(graph, enter.into(), start(enter), dtype(enter));
            border.controls.extend(graph[enter].controls());
        }
        results.extend((results.len()..border.arguments.len()).map(Source::Argument));
        for variable in &checked.parts.variables {
            if tells_live_input(self.graph, variable.merge) {
                let (first, later) = self.add_input_numbers(variable, checked.outside);
                border.add_variable(variable.merge.port(1), first, DType::INT32);
                results.push(later);
            }
        }
        (border, results)
    }

    /// The second output of a variable's `Merge` in the first pass, and in the later ones.
    fn add_input_numbers(&mut self, variable: &Variable, outside: Region) -> (Port, Source) {
        let merge = &self.graph[variable.merge];
        let entered = i32::from(merge.input(0) != Some(variable.enter.into()));
        let name = format!("{}/index", merge.name());
        let first = self.graph.add(&name, Operation::constant(Tensor::scalar(entered)), []);
        for input in self.graph[variable.enter].inputs().collect::<Vec<_>>() {
            let anchor = if self.regions.test(input.node).is_some() { self.add_pivot(input) } else { input.node };
            self.graph.add_control(first, anchor);
        }
        self.regions.place(self.graph, first, outside);
        (first.into(), Source::Constant(Tensor::scalar(1 - entered).into()))
    }

    fn raise_loop(&mut self, frame: usize, checked: &Checked) -> NodeId {
        let Checked { parts, condition, body, .. } = checked;
        let caller = &self.graph.unused_name(&scope_name(&self.graph[parts.cond], "while"));
        let (border, results) = self.loop_border(checked);
        let goes_on = vec![(Source::Tensor(parts.cond.into()), DType::BOOL)];
        let results = results.into_iter().zip(border.dtypes()).collect();
        let [cond_function, body_function] =
            [("cond", condition, goes_on), ("body", body, results)].map(|(role, nodes, results)| {
                function_attr(self.functions.add(self.graph, Outline { caller, role, nodes, border: &border, results }))
            });
        let has_state = condition.iter().chain(body).any(|&id| is_stateful(&self.graph[id]));
        let mut operation = Operation::new(if has_state { "While" } else { "StatelessWhile" })
            .with("T", border.dtypes())
            .with("cond", cond_function)
            .with("body", body_function)
            // Without this, TensorFlow takes each variable to keep the shape that it starts with.
            .with("output_shapes", vec![Shape::UNKNOWN; border.arguments.len()]);
        if let Some(parallel) = self.graph[parts.variables[0].enter].attr("parallel_iterations") {
            operation = operation.with("parallel_iterations", parallel.clone());
        }
        let raised = self.graph.add(caller, operation, border.arguments.iter().map(|&(port, _)| port));
        border.controls.iter().for_each(|&control| self.graph.add_control(raised, control));
        self.regions.place(self.graph, raised, checked.outside);
        self.heights.insert(raised, checked.height);

        for &(exit, variable) in &parts.exits {
            self.hand_over(exit, raised, &[raised.port(variable as u32)]);
        }
        // With the `Exit`s gone, all that the `Enter`s lead to is in the frame.
        self.remove_all(&self.reached_from_enters(frame, &HashSet::default()), Vec::new());
        raised
    }
}
