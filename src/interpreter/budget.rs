//! Bounds the work of one run and the memory that it holds, so that a small graph cannot take the machine.

use std::any::Any;
use std::cell::RefCell;
use std::rc::{self, Rc};
use std::sync;

use super::collections::Collection;
use super::value::Value;
use crate::ops::{Class, Fact, Operation};
use crate::support::{HashMap, limits};
use crate::tensor::{Tensor, TensorResult};

/// Running any node takes about as long as this many elements do.
const WORK_PER_NODE: u64 = 256;
/// The same for each of its edges, and for making or copying one item of a list.
const WORK_PER_EDGE: u64 = 32;
/// On fewer elements than this, an op's work is about the size of its result, so no estimate is made.
const FEWEST_ESTIMATED: usize = 64;
/// A smaller value takes about as much memory as the node or the list item that holds it.
const FEWEST_WATCHED_BYTES: usize = 256;

pub(super) struct Budget {
    work: u64,
    most_work: u64,
    /// By address: each value that was alive at the last count or has been made since, and its bytes.
    watched: HashMap<*const (), (Watch, usize)>,
    watched_bytes: usize,
    most_bytes: usize,
    /// What was alive at the last count: the number of values, and their bytes.
    counted: (usize, usize),
}

/// Tells whether a value is still alive, without keeping it so.
enum Watch {
    Tensor(sync::Weak<dyn Any + Send + Sync>),
    Collection(rc::Weak<dyn Any>),
}

/// What must be remembered of an op's inputs until it has run.
pub(super) struct Receipt {
    is_estimated: bool,
    /// The items of a list or array that the op changes in place, and so need not make.
    reused_items: usize,
    array: Option<Rc<RefCell<Collection>>>,
}

impl Budget {
    /// `given_bytes` is the size of the graph's constants and inputs.
    pub fn new(given_bytes: usize) -> Self {
        let earned = limits::RUN_WORK_PER_BYTE.saturating_mul(given_bytes as u64);
        Self::within(limits::RUN_WORK.saturating_add(earned), limits::RUN_BYTES.saturating_add(given_bytes))
    }

    fn within(most_work: u64, most_bytes: usize) -> Self {
        Self { work: 0, most_work, watched: HashMap::default(), watched_bytes: 0, most_bytes, counted: (0, 0) }
    }

    fn spend(&mut self, work: u64) -> TensorResult<()> {
        self.work = self.work.saturating_add(work);
        ensure!(self.work <= self.most_work, "the run is past its limit of {} operations", self.most_work);
        Ok(())
    }

    /// For each node that is met, dead or alive.
    pub fn spend_on_node(&mut self, edges: usize) -> TensorResult<()> {
        self.spend(WORK_PER_NODE + WORK_PER_EDGE * edges as u64)
    }

    /// For keeping track of the order of reads and writes.
    pub fn spend_on_order(&mut self, steps: usize) -> TensorResult<()> {
        self.spend(WORK_PER_NODE * steps as u64)
    }

    /// Before an op runs, so that one that would take too long does not start.
    pub fn spend_on_inputs(&mut self, op: &Operation, inputs: &[Value]) -> TensorResult<Receipt> {
        let tensors = || inputs.iter().filter_map(|input| if let Value::Tensor(it) = input { Some(it) } else { None });
        let elements: usize = tensors().map(Tensor::len).sum();
        let is_estimated = elements >= FEWEST_ESTIMATED && op.has_kernel();
        if is_estimated {
            let facts: Vec<_> = tensors().map(fact).collect();
            self.spend(op.work(&facts, &op.infer(&facts)))?;
        } else {
            self.spend(elements as u64)?;
        }
        let (reused_items, array) = match inputs.first() {
            Some(Value::List(list)) if Rc::strong_count(list) == 1 || !op.is_a(Class::ListOp) => (list.len(), None),
            Some(Value::Array(array)) => (array.borrow().len(), Some(array.clone())),
            _ => (0, None),
        };
        Ok(Receipt { is_estimated, reused_items, array })
    }

    /// After an op has run.
    pub fn hold(&mut self, receipt: Receipt, outputs: &[Value], written: Option<Value>) -> TensorResult<()> {
        let changed_array = receipt.array.map(Value::Array);
        let item_work = |items: usize| WORK_PER_EDGE * items.saturating_sub(receipt.reused_items) as u64;
        for value in outputs.iter().chain(&changed_array).chain(&written) {
            match value {
                Value::Tensor(tensor) => {
                    self.spend(if receipt.is_estimated { 0 } else { tensor.len() as u64 })?;
                    self.watch(tensor.byte_len(), || Watch::Tensor(tensor.watch()));
                }
                Value::List(list) => {
                    self.spend(item_work(list.len()))?;
                    self.watch(list.byte_len(), || Watch::Collection(Rc::<Collection>::downgrade(list)));
                }
                Value::Array(array) => {
                    self.spend(item_work(array.borrow().len()))?;
                    let watch = || Watch::Collection(Rc::<RefCell<Collection>>::downgrade(array));
                    self.watch(array.borrow().byte_len(), watch);
                }
                Value::Optional(_) | Value::Handle(_) | Value::Reference(_) | Value::Undefined => {}
            }
        }
        self.check_memory()
    }

    fn watch(&mut self, bytes: usize, watch: impl FnOnce() -> Watch) {
        if bytes >= FEWEST_WATCHED_BYTES {
            let watch = watch();
            self.watched_bytes += bytes;
            self.watched_bytes -= self.watched.insert(watch.address(), (watch, bytes)).map_or(0, |(_, old)| old);
        }
    }

    /// Counts what is alive, but only after enough new values to pay for the count.
    fn check_memory(&mut self) -> TensorResult<()> {
        let (values, bytes) = self.counted;
        if self.watched_bytes <= self.most_bytes.max(bytes + bytes / 16) && self.watched.len() <= 2 * values + 1024 {
            return Ok(());
        }
        self.watched.retain(|_, (watch, _)| watch.is_alive());
        self.watched_bytes = self.watched.values().map(|(_, bytes)| bytes).sum();
        self.counted = (self.watched.len(), self.watched_bytes);
        let most = self.most_bytes;
        ensure!(self.watched_bytes <= most, "the run's tensors are past its limit of {most} bytes at one time");
        Ok(())
    }
}

impl Watch {
    /// No other value gets this address while the watch lasts.
    fn address(&self) -> *const () {
        match self {
            Self::Tensor(tensor) => tensor.as_ptr().cast(),
            Self::Collection(collection) => collection.as_ptr().cast(),
        }
    }

    fn is_alive(&self) -> bool {
        match self {
            Self::Tensor(tensor) => tensor.strong_count() > 0,
            Self::Collection(collection) => collection.strong_count() > 0,
        }
    }
}

/// Shape rules read the values only of short tensors.
fn fact(tensor: &Tensor) -> Fact {
    let fact = Fact { dtype: Some(tensor.dtype()), ..Fact::shaped(tensor.shape()) };
    if fact.is_short() { Fact::constant(tensor.clone()) } else { fact }
}

#[cfg(test)]
mod tests {
    use super::super::machine::Machine;
    use super::super::plan::Plan;
    use super::*;
    use crate::graph::testing::{HUGE_CONVOLUTION, graph};
    use crate::interpreter::run;

    /// The error, if there is one, of computing `y`.
    fn failure(text: &str, most_work: u64, most_bytes: usize) -> Option<String> {
        let graph = graph(text);
        let plan = Plan::new(&graph, &[], &[graph.port("y").unwrap()], &[]).unwrap();
        let hooks = &mut ();
        let mut machine = Machine::new(graph.library(), 0, Budget::within(most_work, most_bytes), hooks);
        machine.run(&plan, Vec::new(), "").err().map(|error| error.to_string())
    }

    #[test]
    fn only_what_is_alive_at_one_time_counts_as_memory() {
        let chain: String = (0..9).map(|at| format!("n{} = Neg(n{at})\n", at + 1)).collect();
        let chain = format!("n0 = float[1000]\n{chain}");
        assert_eq!(failure(&format!("{chain}y = Neg(n9)"), u64::MAX, 20_000), None);
        let all_at_once = format!("{chain}y = AddN(n0, n1, n2, n3, n4, n5, n6, n7, n8, n9)");
        assert!(failure(&all_at_once, u64::MAX, 20_000).unwrap().contains("20000 bytes"));
    }

    #[test]
    fn lists_and_arrays_count_as_memory() {
        for maker in ["TensorListReserve(n, n) element_dtype=float", "TensorArrayV3(n) dtype=float"] {
            assert!(
                failure(&format!("n = int32[] {{1000}}\ny = {maker}"), u64::MAX, 20_000).unwrap().contains("bytes")
            );
        }
    }

    #[test]
    fn work_adds_up_over_nodes() {
        let once = "a = float[30,30]\nb = MatMul(a, a)";
        assert_eq!(failure(&format!("{once}\ny = Neg(b)"), 45_000, usize::MAX), None);
        assert!(failure(&format!("{once}\ny = MatMul(b, b)"), 45_000, usize::MAX).unwrap().contains("operations"));
    }

    #[test]
    fn an_op_that_would_take_too_long_does_not_start() {
        let message = run(&graph(HUGE_CONVOLUTION), &[], &["y"]).unwrap_err().to_string();
        assert!(message.starts_with("node `y` (Conv2D): the run is past its limit"), "{message}");
    }
}
