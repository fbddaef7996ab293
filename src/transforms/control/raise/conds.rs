//! Raises the `Merge`s of one test, with the branches that lead to them, to an `If` or a `Case`.

use super::outline::{
    Border, HOLDS_UNRAISED, Outline, Source, UNTYPED, function_attr, functions_attr, gather, scope_name, small_constant,
};
use super::regions::Test;
use super::{Raiser, tells_live_input};
use crate::graph::{NodeId, Port};
use crate::ops::copy::zeros;
use crate::ops::{Chooser, Operation};
use crate::support::{HashMap, HashSet, IndexMap, IndexSet};
use crate::tensor::{DType, Tensor};
use crate::transforms::control::frames::{PINNED, behind_identities};
use crate::transforms::control::{Obstacle, is_stateful, require};

/// How many pivots and constants in a row are copied for each cond that needs them.
const LONGEST_COPIED_CHAIN: usize = 4;
/// A stand-in for a larger tensor is empty.
const LARGEST_STAND_IN: usize = 1 << 16;

/// One branch of a cond.
#[derive(Default)]
struct Branch {
    nodes: IndexSet<NodeId>,
    /// Those of `nodes` that leave the graph. The rest are trivial, and stay if another cond needs them.
    moved: IndexSet<NodeId>,
    /// For each `Merge`, which of its inputs comes from here, and that input.
    merged: Vec<(usize, Port)>,
    /// What a later cond of the same test reads too, since duplicates have been merged.
    shared: IndexMap<Port, DType>,
}

/// A cond that has been checked and can be raised.
struct Cond {
    test: Test,
    /// Each with its type, and whether its second output is needed.
    merges: Vec<(NodeId, DType, bool)>,
    branches: Vec<Branch>,
    border: Border,
    predicate: Port,
    height: usize,
}

impl Raiser<'_, '_> {
    pub(super) fn visit_merge(&mut self, merge: NodeId) {
        if self.collapse_lone_merge(merge) {
            return;
        }
        while self.merged_test(merge).is_none() && self.merge_innermost_first(merge) {}
        let Some(test) = self.merged_test(merge) else {
            let obstacle = "the inputs of this Merge are not the branches of one cond, or conds nest too deep";
            self.left.add(obstacle, self.graph[merge].name());
            return self.regions.place_apart(merge);
        };
        self.regions.place(self.graph, merge, test.region);
        self.waiting.entry(test).or_default().push(merge);
        self.waiting_merges.insert(merge, test);
    }

    /// A `Merge` of one input is that input.
    fn collapse_lone_merge(&mut self, merge: NodeId) -> bool {
        let node = &self.graph[merge];
        let (Some([input]), Some(dtype)) = (node.exact_inputs(), node.operation().plain_output_dtype(0)) else {
            return false;
        };
        let region = self.regions.of_port(input);
        if node.operation().gives_ref() || self.regions.of_edges(self.graph, merge) != Some(region) {
            return false;
        }
        if tells_live_input(self.graph, merge) {
            let zero = self.graph.add(&format!("{}/index", node.name()), Operation::constant(Tensor::scalar(0)), []);
            let anchor = if self.regions.test(input.node).is_some() { self.add_pivot(input) } else { input.node };
            self.graph.add_control(zero, anchor);
            self.regions.place(self.graph, zero, region);
            self.graph.set_operation(merge, Operation::new("IdentityN").with("T", vec![dtype, DType::INT32]));
            self.graph.set_inputs(merge, [input, zero.into()]);
        } else {
            self.graph.set_operation(merge, Operation::new("Identity").with("T", dtype));
        }
        self.regions.place(self.graph, merge, region);
        true
    }

    /// Where one `Merge` ends several nested conds, gives the innermost a `Merge` of its own. Says whether it did.
    fn merge_innermost_first(&mut self, merge: NodeId) -> bool {
        let (node, regions) = (&self.graph[merge], &self.regions);
        let test_of = |&input: &Port| regions.branch(regions.of_port(input)).map(|(test, _)| test);
        let deepest = node.inputs().max_by_key(|&input| regions.depth(regions.of_port(input)));
        let Some(test) = deepest.as_ref().and_then(test_of) else { return false };
        let (inner, mut outer): (Vec<_>, Vec<_>) = node.inputs().partition(|input| test_of(input) == Some(test));
        if outer.is_empty() || inner.len() != test.branches as usize || tells_live_input(self.graph, merge) {
            return false;
        }
        let operation = node.operation().clone().with("N", inner.len() as i64);
        let inner = self.graph.add(&format!("{}/inner", node.name()), operation, inner);
        if self.merged_test(inner).is_none() {
            self.graph.remove(inner);
            return false;
        }
        outer.push(inner.into());
        self.graph.operation_mut(merge).attrs_mut().set("N", outer.len() as i64);
        self.graph.set_inputs(merge, outer);
        self.visit_merge(inner);
        self.finish_cond(test, None);
        true
    }

    /// The test of which a `Merge` takes each branch once.
    fn merged_test(&self, merge: NodeId) -> Option<Test> {
        let (node, regions) = (&self.graph[merge], &self.regions);
        let branches = node.inputs().map(|input| regions.branch(regions.of_port(input))).collect::<Option<Vec<_>>>()?;
        let (test, _) = *branches.first()?;
        let taken: HashSet<_> = branches.iter().filter(|(of, _)| *of == test).map(|&(_, taken)| taken).collect();
        let is_whole = taken.len() == branches.len() && taken.len() == test.branches as usize;
        let can_wait_for = |control| {
            let region = regions.of(control);
            regions.is_within(test.region, region) || regions.branch(region).is_some_and(|(of, _)| of == test)
        };
        (is_whole && node.controls().all(can_wait_for) && !test.steers_loop(self.graph)).then_some(test)
    }

    /// Raises the waiting `Merge`s of a test, and an effect in one of its branches if given. Returns the new op.
    pub(super) fn finish_cond(&mut self, test: Test, effect: Option<NodeId>) -> Option<NodeId> {
        let mut merges = self.waiting.swap_remove(&test).unwrap_or_default();
        for merge in &merges {
            self.waiting_merges.remove(merge);
        }
        merges.retain(|&merge| self.graph.get(merge).is_some());
        let first = merges.first().copied().or(effect)?;
        let cond = self.failed.get(&test).map_or_else(|| self.plan_cond(test, &merges, effect), |&why| Err(why));
        match cond {
            Ok(cond) => Some(self.raise_cond(cond, first)),
            Err(obstacle) => {
                self.failed.insert(test, obstacle);
                self.left.add(obstacle, self.graph[first].name());
                None
            }
        }
    }

    fn dtype(&self, port: Port) -> Result<DType, Obstacle> {
        let read_as = || {
            let used = self.graph.readers(port).next()?;
            *self.graph[used.node].operation().input_dtypes()?.get(used.input as usize)?
        };
        self.analysis.view(self.graph).dtype(port).or_else(read_as).ok_or(UNTYPED)
    }

    fn plan_cond(&self, test: Test, merges: &[NodeId], effect: Option<NodeId>) -> Result<Cond, Obstacle> {
        let (graph, regions) = (&*self.graph, &self.regions);
        let branch_of = |region| regions.branch(region).filter(|(of, _)| *of == test).map(|(_, it)| it as usize);
        let mut branches: Vec<Branch> = (0..test.branches).map(|_| Branch::default()).collect();
        let mut roots = vec![Vec::new(); branches.len()];
        let mut border = Border::default();
        let mut typed_merges = Vec::new();
        for &merge in merges {
            require(!graph[merge].operation().gives_ref(), "it gives a reference to a variable")?;
            typed_merges.push((merge, self.dtype(merge.into())?, tells_live_input(graph, merge)));
            for (number, input) in graph[merge].inputs().enumerate() {
                let taken = branch_of(regions.of_port(input)).ok_or(HOLDS_UNRAISED)?;
                branches[taken].merged.push((number, input));
                roots[taken].push(input.node);
            }
        }
        for control in merges.iter().flat_map(|&merge| graph[merge].controls()).chain(effect) {
            match branch_of(regions.of(control)) {
                Some(taken) => roots[taken].push(control),
                None => drop(border.controls.insert(control)),
            }
        }

        let ends: HashSet<_> = merges.iter().copied().collect();
        let mut entering = IndexSet::default();
        for (taken, (branch, roots)) in (0..).zip(branches.iter_mut().zip(roots)) {
            branch.nodes = gather(graph, roots, |id| regions.of(id) == regions.child(test, taken));
            for &id in &branch.nodes {
                require(graph[id].flow().is_none(), HOLDS_UNRAISED)?;
                self.functions.check_movable(&graph[id])?;
                border.controls.extend(graph[id].controls().filter(|control| !branch.nodes.contains(control)));
            }
            let read = branch.nodes.iter().flat_map(|&id| graph[id].inputs());
            let read = read.chain(branch.merged.iter().map(|&(_, input)| input));
            entering.extend(read.filter(|port| !branch.nodes.contains(&port.node)));
            self.find_shared(branch, &ends)?;
        }
        let predicate = self.cross_border(test, &entering, &mut border)?;
        let height = self.height_above(branches.iter().flat_map(|branch| &branch.nodes))?;
        Ok(Cond { test, merges: typed_merges, branches, border, predicate, height })
    }

    /// Makes arguments of the tensors that the branches read, going round the `Switch`es. Returns their predicate.
    fn cross_border(&self, test: Test, entering: &IndexSet<Port>, border: &mut Border) -> Result<Port, Obstacle> {
        let graph = &*self.graph;
        let mut predicates = IndexSet::default();
        for &port in entering {
            let node = &graph[port.node];
            let mut outside = port;
            if let (Some([data, predicate]), true) = (node.exact_inputs(), self.regions.test(port.node) == Some(test)) {
                require(!node.is_pinned(), PINNED)?;
                border.controls.extend(node.controls());
                let predicate = behind_identities(graph, predicate);
                predicates.insert(predicate);
                outside = behind_identities(graph, data);
                // A pivot switches the predicate itself, whose value the branch tells.
                if outside == predicate
                    && let Some(value) = test.value_in(port.index)
                {
                    border.fix(port, value.into());
                    continue;
                }
            }
            border.capture(graph, port, outside, self.dtype(port)?);
        }
        // The others have the same value, but may come after other effects.
        for &other in predicates.iter().skip(1) {
            border.capture(graph, other, other, self.dtype(other)?);
        }
        predicates.first().copied().ok_or(HOLDS_UNRAISED)
    }

    fn find_shared(&self, branch: &mut Branch, merges: &HashSet<NodeId>) -> Result<(), Obstacle> {
        let graph = &*self.graph;
        let mut chain_lengths = HashMap::default();
        for &id in &branch.nodes {
            let node = &graph[id];
            let inside = node.predecessors().filter(|source| branch.nodes.contains(source));
            let before = inside.map(|source| chain_lengths.get(&source).copied().unwrap_or(LONGEST_COPIED_CHAIN)).max();
            let length = 1 + before.unwrap_or(0);
            let is_trivial = matches!(node.op(), "Identity" | "NoOp") || small_constant(node).is_some();
            if is_trivial && length <= LONGEST_COPIED_CHAIN {
                chain_lengths.insert(id, length);
                continue;
            }
            branch.moved.insert(id);
            for &used in node.uses() {
                if !branch.nodes.contains(&used.node) && !merges.contains(&used.node) {
                    branch.shared.insert(graph.source(used), self.dtype(graph.source(used))?);
                }
            }
        }
        Ok(())
    }

    /// What the other branches give for a tensor that only one computes. Consumers like it to have the same shape.
    fn stand_in(&self, port: Port, dtype: DType) -> Source {
        let shape = self.analysis.view(self.graph).shape(port);
        let dims = match shape.element_count() {
            Some(count) if count <= LARGEST_STAND_IN => shape.sizes().unwrap_or_default(),
            _ => vec![0; shape.rank().unwrap_or(0)],
        };
        zeros(dtype, &dims).map_or(Source::Unread, |value| Source::Constant(value.into()))
    }

    fn branch_results(&self, cond: &Cond, taken: usize) -> Vec<(Source, DType)> {
        let mut results = Vec::new();
        for (&(_, dtype, is_numbered), &(number, input)) in cond.merges.iter().zip(&cond.branches[taken].merged) {
            results.push((Source::Tensor(input), dtype));
            if is_numbered {
                results.push((Source::Constant(Tensor::scalar(number as i32).into()), DType::INT32));
            }
        }
        for (owner, branch) in cond.branches.iter().enumerate().filter(|(_, branch)| !branch.shared.is_empty()) {
            for (&port, &dtype) in &branch.shared {
                results.push((if owner == taken { Source::Tensor(port) } else { self.stand_in(port, dtype) }, dtype));
            }
        }
        results
    }

    /// The op, with its functions made.
    fn cond_operation(&mut self, cond: &Cond, caller: &str) -> Operation {
        let (mut functions, mut result_dtypes) = (Vec::new(), Vec::new());
        for (taken, branch) in cond.branches.iter().enumerate() {
            let role = match cond.test.chooser() {
                Chooser::Predicate => (taken == 1).to_string(),
                Chooser::Index => format!("branch{taken}"),
            };
            let results = self.branch_results(cond, taken);
            result_dtypes = results.iter().map(|&(_, dtype)| dtype).collect();
            let outline = Outline { caller, role: &role, nodes: &branch.nodes, border: &cond.border, results };
            functions.push(self.functions.add(self.graph, outline));
        }
        let has_state = cond.branches.iter().flat_map(|it| &it.nodes).any(|&id| is_stateful(&self.graph[id]));
        let operation = match cond.test.chooser() {
            Chooser::Predicate => Operation::new(if has_state { "If" } else { "StatelessIf" })
                .with("Tcond", DType::BOOL)
                .with("then_branch", function_attr(functions.remove(1)))
                .with("else_branch", function_attr(functions.remove(0))),
            Chooser::Index => Operation::new(if has_state { "Case" } else { "StatelessCase" })
                .with("branches", functions_attr(functions)),
        };
        operation.with("Tin", cond.border.dtypes()).with("Tout", result_dtypes)
    }

    fn raise_cond(&mut self, cond: Cond, first: NodeId) -> NodeId {
        let name = self.graph.unused_name(&scope_name(&self.graph[first], "cond"));
        let operation = self.cond_operation(&cond, &name);
        let arguments = cond.border.arguments.iter().map(|&(port, _)| port);
        let raised = self.graph.add(&name, operation, [cond.predicate].into_iter().chain(arguments));
        cond.border.controls.iter().for_each(|&control| self.graph.add_control(raised, control));
        self.regions.place(self.graph, raised, cond.test.region);
        self.heights.insert(raised, cond.height);

        let mut results = (0..).map(|index| raised.port(index));
        let mut loosened = Vec::new();
        for &(merge, _, is_numbered) in &cond.merges {
            let values: Vec<_> = results.by_ref().take(1 + usize::from(is_numbered)).collect();
            loosened.extend(self.hand_over(merge, raised, &values));
        }
        let mut moved = Vec::new();
        for (taken, branch) in (0..).zip(&cond.branches) {
            for ((&port, &dtype), result) in branch.shared.iter().zip(results.by_ref()) {
                let switch = self.switch_again(&cond, result, dtype);
                self.regions.inherit_origin(switch, port);
                self.graph.redirect(port, switch.port(taken));
            }
            self.move_later_controls(&cond, taken, raised);
            moved.extend(&branch.moved);
        }
        self.remove_all(&moved, loosened);
        raised
    }

    /// Has the nodes that stay in a branch wait for the new op, in place of the nodes that have moved into it.
    fn move_later_controls(&mut self, cond: &Cond, taken: u32, raised: NodeId) {
        let branch = &cond.branches[taken as usize];
        let edges = branch.moved.iter().flat_map(|&id| self.graph[id].control_users().map(move |user| (id, user)));
        let edges: Vec<_> = edges.filter(|(_, user)| !branch.nodes.contains(user)).collect();
        if edges.is_empty() {
            return;
        }
        let dtype = if cond.test.is_indexed { DType::INT32 } else { DType::BOOL };
        let switch = self.switch_again(cond, cond.predicate, dtype);
        self.graph.add_control(switch, raised);
        let pivot = self.add_pivot(switch.port(taken));
        for (moved, user) in edges {
            self.graph.remove_control(user, moved);
            self.graph.add_control(user, pivot);
        }
    }

    /// Leads a value back into the branches.
    fn switch_again(&mut self, cond: &Cond, value: Port, dtype: DType) -> NodeId {
        let switch = match cond.test.chooser() {
            Chooser::Predicate => Operation::new("Switch"),
            Chooser::Index => Operation::new("_SwitchN").with("num_outs", i64::from(cond.test.branches)),
        };
        let name = format!("{}/Switch", self.graph[value.node].name());
        let switch = self.graph.add(&name, switch.with("T", dtype), [value, cond.predicate]);
        self.regions.add_switch(switch, cond.test);
        switch
    }
}
