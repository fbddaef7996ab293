//! Follows an input's values through the graph, to learn which values make sense.

use std::ops::Range;

use super::example::{self, Feature};
use crate::analysis::View;
use crate::graph::{Flow, Node, NodeId, Port, Use};
use crate::ops::{Attr, Class, Control};
use crate::support::{HashSet, limits};
use crate::tensor::{DType, Tensor};

/// Stands for the size of a table that is out of sight.
const FEWEST_ROWS: i64 = 2;
/// Functions are entered this deep.
const DEEPEST: usize = 32;
/// Each function may call the next one twice, so the walk ends after this many nodes of functions.
const MOST_VISITS: usize = 1 << 20;

/// What the readers of an input, or of a feature that is parsed from it, do with its values.
#[derive(Default)]
pub(super) struct Role {
    /// The values that are in every table that they index.
    rows: Option<Range<i64>>,
    /// The most rows of a table that they index only once they have been brought into its range.
    clamped_rows: Option<i64>,
    /// If they are a divisor: the size of a constant that they divide, or else 1.
    pub dividend: Option<f64>,
    /// The keys of the lookup tables that they are looked up in, and the strings that they are compared with.
    pub vocabulary: Vec<Tensor>,
    /// Whether a string is split into words.
    pub is_split: bool,
    /// Whether a string is read as a number.
    pub is_numeral: bool,
    /// What is parsed from a string that is a `tf.Example`.
    pub features: Vec<(Feature, Role)>,
}

impl Role {
    pub fn of(view: View, input: Port) -> Self {
        let mut walk = Walk { own: Self::default(), visits: 0 };
        walk.follow(&Scope { view, caller: None, depth: 0 }, input, Trail::default());
        walk.own
    }

    /// The valid values, if they are indices.
    pub fn indices(&self) -> Option<Range<i64>> {
        self.rows.clone().or(self.clamped_rows.map(|rows| 0..rows))
    }

    fn add_table(&mut self, rows: Option<usize>, trail: Trail) {
        let rows = rows.and_then(|rows| i64::try_from(rows).ok()).unwrap_or(FEWEST_ROWS);
        if trail.way == Way::Clamped {
            self.clamped_rows = self.clamped_rows.max(Some(rows));
            return;
        }
        let known = self.rows.clone().unwrap_or(0..i64::MAX);
        let valid = known.start.max(-trail.offset)..known.end.min(rows.saturating_sub(trail.offset));
        // `where(id < 0, id + rows, id)` shifts no valid index.
        if !valid.is_empty() {
            self.rows = Some(valid);
        }
    }
}

/// How far the values of a tensor are still those of the input.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Way {
    #[default]
    Same,
    /// Some have been replaced by others.
    Chosen,
    /// A constant has been added.
    Shifted,
    Clamped,
}

#[derive(Clone, Copy, Default)]
struct Trail {
    /// The values are those of this feature, and not the input's own.
    feature: Option<usize>,
    way: Way,
    offset: i64,
}

/// A graph, or a function's body as one node runs it.
struct Scope<'a> {
    view: View<'a>,
    /// The node, and which of its inputs is argument 0.
    caller: Option<(&'a Scope<'a>, &'a Node, usize)>,
    depth: usize,
}

struct Walk {
    own: Role,
    visits: usize,
}

impl Walk {
    /// Gives every tensor of the scope that the values reach.
    fn follow(&mut self, scope: &Scope, start: Port, trail: Trail) -> Vec<(Port, Trail)> {
        let (mut pending, mut reached, mut seen) = (vec![(start, trail)], Vec::new(), HashSet::default());
        while let Some((port, trail)) = pending.pop() {
            if !seen.insert((port, trail.feature, trail.way)) {
                continue;
            }
            reached.push((port, trail));
            for used in scope.view.readers(port) {
                let node = &scope.view[used.node];
                if let Some(control) = scope.view.library().control(node) {
                    pending.extend(self.through_functions(scope, used, &control, trail));
                } else if let Some(features) = example::parsed_by(scope.view, used) {
                    pending.extend(self.add_features(features));
                } else {
                    self.note(scope, used, trail);
                    if let Some(onward) = onward(scope.view, used, trail) {
                        pending.extend(carrying_outputs(scope.view, used).into_iter().map(|port| (port, onward)));
                    }
                }
            }
        }
        reached
    }

    fn add_features(&mut self, parsed: Vec<(Feature, Port)>) -> Vec<(Port, Trail)> {
        let features = &mut self.own.features;
        let add = |(feature, values): (Feature, Port)| {
            let index = features.iter().position(|(known, _)| known.key == feature.key).unwrap_or(features.len());
            if index == features.len() {
                features.push((feature, Role::default()));
            }
            (values, Trail { feature: Some(index), ..Trail::default() })
        };
        parsed.into_iter().map(add).collect()
    }

    /// Gives the outputs of a call, a branch or a loop that the values reach.
    fn through_functions(&mut self, scope: &Scope, used: Use, control: &Control, trail: Trail) -> Vec<(Port, Trail)> {
        let Some(argument) = (used.input as usize).checked_sub(control.first_argument()) else { return Vec::new() };
        if scope.depth == DEEPEST || self.visits > MOST_VISITS {
            return Vec::new();
        }
        let is_loop = matches!(control, Control::Loop { .. });
        let mut outputs = if is_loop { vec![(used.node.port(used.input), trail)] } else { Vec::new() };
        // A loop's condition gives none of the outputs.
        for body in scope.view.bodies(used.node).unwrap_or_default().iter().skip(is_loop.into()) {
            let Some(&start) = body.function.args().get(argument) else { continue };
            self.visits += body.function.body().len();
            let caller = Some((scope, &scope.view[used.node], control.first_argument()));
            let inner = Scope { view: body.view(), caller, depth: scope.depth + 1 };
            for (port, trail) in self.follow(&inner, start.into(), trail) {
                let results = inner.view.readers(port).filter_map(|used| border_index(&inner.view[used.node]));
                outputs.extend(results.map(|index| (used.node.port(index as u32), trail)));
            }
        }
        outputs
    }

    /// Notes what one reader does with the values.
    fn note(&mut self, scope: &Scope, used: Use, trail: Trail) {
        let role = match trail.feature {
            Some(index) => &mut self.own.features[index].1,
            None => &mut self.own,
        };
        let (view, node) = (scope.view, &scope.view[used.node]);
        let setting = |index: usize| view.fact(node.input(index)?).int();
        let rows = |axis: i64| {
            let table = view.shape(node.input(0)?);
            table.dim(usize::try_from(if axis < 0 { axis + table.rank()? as i64 } else { axis }).ok()?)
        };
        match (node.op(), used.input) {
            ("Gather" | "ResourceGather", 1) => role.add_table(rows(0), trail),
            (op, 1) if op.starts_with("SparseSegment") => role.add_table(rows(0), trail),
            ("GatherV2", 1) => role.add_table(setting(2).and_then(rows), trail),
            ("GatherNd", 1) => {
                let axes = view.shape(view.source(used)).dims().and_then(|dims| *dims.last()?).unwrap_or(1);
                (0..axes.min(limits::RANK)).for_each(|axis| role.add_table(rows(axis as i64), trail));
            }
            ("OneHot", 0) => role.add_table(setting(1).and_then(|depth| depth.try_into().ok()), trail),
            ("Div" | "RealDiv" | "FloorDiv" | "TruncateDiv" | "Mod" | "FloorMod" | "TruncateMod", 1)
            | ("Reciprocal" | "Inv" | "Rsqrt", 0)
                if trail.way == Way::Same =>
            {
                let dividend = node.input(0).and_then(|port| view.uniform(port)).filter(|it| it.is_finite());
                role.dividend = Some(dividend.map_or(1.0, f64::abs).max(1.0));
            }
            ("LookupTableFind" | "LookupTableFindV2", 1) => {
                role.vocabulary.extend(node.input(0).and_then(|table| keys(scope, table)));
            }
            ("Equal" | "NotEqual", side @ (0 | 1)) if view.dtype(view.source(used)) == Some(DType::STRING) => {
                role.vocabulary.extend(node.input(1 - side as usize).and_then(|other| constant(view, other)));
            }
            ("StringSplit" | "StringSplitV2", 0) => role.is_split = true,
            ("StringToNumber", 0) => role.is_numeral = true,
            _ => {}
        }
    }
}

fn constant(view: View, port: Port) -> Option<Tensor> {
    view.constant(port)?.to_tensor().ok()
}

/// Which argument or result of its function the node is.
fn border_index(node: &Node) -> Option<usize> {
    if node.is_a(Class::Border) { node.attr("index").and_then(Attr::int)?.try_into().ok() } else { None }
}

/// What becomes of the values in a reader's outputs, if they are found there.
fn onward(view: View, used: Use, trail: Trail) -> Option<Trail> {
    let (node, input) = (&view[used.node], used.input as usize);
    let shifted = |sign: f64| {
        let added = view.uniform(node.input(1 - input)?)? * sign;
        let is_plain = matches!(trail.way, Way::Same | Way::Chosen) && added.fract() == 0.0 && added.abs() < 1e15;
        is_plain.then_some(Trail { way: Way::Shifted, offset: added as i64, ..trail })
    };
    match (node.op(), input) {
        // Text stays near enough to itself when it is split, stripped or put in lower case.
        _ if view.dtype(view.source(used)) == Some(DType::STRING) && node.operation().is_pure() => Some(trail),
        (_, 0 | 1) if node.is_a(Class::Adds) => shifted(1.0),
        ("Sub", 0) => shifted(-1.0),
        ("ClipByValue" | "Mod" | "FloorMod", 0) | ("Minimum" | "Maximum", _) => {
            Some(Trail { way: Way::Clamped, ..trail })
        }
        (_, 1..) if node.is_a(Class::Selects) && trail.way == Way::Same => Some(Trail { way: Way::Chosen, ..trail }),
        (_, 1..) if node.is_a(Class::Selects) => Some(trail),
        _ => moves_values(node, input).then_some(trail),
    }
}

fn moves_values(node: &Node, input: usize) -> bool {
    let moves_first = node.is_a(Class::Rearranges)
        || node.is_a(Class::Checks)
        || node.is_placeholder()
        || node.flow().is_some()
        || matches!(node.op(), "Cast" | "Unique");
    let moves_any = [Class::Concatenates, Class::PassesOn, Class::ListOp].into_iter().any(|class| node.is_a(class))
        || node.is(Flow::Merge)
        || matches!(node.op(), "Pack" | "Split");
    (moves_first && input == 0) || moves_any || (node.op(), input) == ("SparseFillEmptyRows", 1)
}

/// The outputs of a reader that hold its input's values, and not only say where those are.
fn carrying_outputs(view: View, used: Use) -> Vec<Port> {
    let node = &view[used.node];
    let mut read: Vec<_> = node.uses().iter().map(|&reader| view.source(reader)).collect();
    if view.dtype(view.source(used)) == Some(DType::STRING) {
        read.retain(|&port| matches!(view.dtype(port), Some(DType::STRING | DType::VARIANT)));
    } else if node.is_a(Class::PassesOn) || node.op() == "SparseFillEmptyRows" {
        read.retain(|port| port.index == used.input);
    } else if node.is(Flow::Merge) || node.op() == "Unique" {
        read.retain(|port| port.index == 0);
    }
    read
}

/// The keys that the table behind a handle is filled with.
fn keys(mut scope: &Scope, mut handle: Port) -> Option<Tensor> {
    loop {
        let node = &scope.view[handle.node];
        if node.is_a(Class::Table) {
            return listed_keys(scope.view, handle.node);
        } else if node.operation().is_carrier() {
            handle = node.input(0)?;
        } else {
            let (outer, caller, first_argument) = scope.caller?;
            (scope, handle) = (outer, caller.input(first_argument + border_index(node)?)?);
        }
    }
}

fn listed_keys(view: View, table: NodeId) -> Option<Tensor> {
    let mut pending = vec![table];
    while let Some(id) = pending.pop() {
        for used in view[id].uses().iter().filter(|used| used.input == 0) {
            let reader = &view[used.node];
            if reader.is_a(Class::FillsTable) && reader.inputs().len() == 3 {
                return constant(view, reader.input(1)?);
            } else if reader.operation().is_carrier() {
                pending.push(used.node);
            }
        }
    }
    None
}
