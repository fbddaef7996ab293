//! Lowers `If` and `Case`.

use tensorflow_protos::NameAttrList;

use super::carrier::Carrier;
use super::site::Lowered;
use super::walk::{Named, Walker, failures_among};
use crate::Result;
use crate::graph::Function;
use crate::ops::Chooser;
use crate::program::{Block, OPEN_RANK, Primitive, Reduction, Term, Type, Unary};
use crate::tensor::{DType, TensorResult};

/// Whether `If` and `While` take a tensor for true: a scalar that is not zero, or anything else that is not empty.
pub(super) fn truth<'b>(predicate: &Lowered<'b>) -> TensorResult<Term<'b>> {
    let Lowered::Tensor(predicate) = predicate else { fail!("its condition is not a tensor") };
    ensure!(predicate.dtype() != DType::STRING, "its condition is a string");
    Ok(match predicate.rank() {
        _ if predicate.has_open_rank() => fail!("{OPEN_RANK}"),
        0 => predicate.cast(DType::BOOL),
        _ => predicate.shape().reduce(Reduction::Prod, &[0], false).cast(DType::BOOL),
    })
}

/// How one output of a branch comes about.
enum Route<'b> {
    Outside(Lowered<'b>),
    Carried(Carrier, Type),
}

impl<'g, 'b> Walker<'g, 'b> {
    pub fn branch(
        &mut self,
        at: &Named,
        chooser: Chooser,
        branches: &[NameAttrList],
        operands: &[Lowered<'b>],
    ) -> Result<Vec<Lowered<'b>>> {
        let ([choice, arguments @ ..], [_, ..]) = (operands, branches) else {
            return Ok(vec![Lowered::Failed(self.refuse(at, "it has nothing to choose"))]);
        };
        let functions = branches.iter().map(|branch| self.function(branch, arguments.len())).collect();
        let functions: Vec<_> = match self.checked(at, functions) {
            Ok(functions) => functions,
            Err(failure) => return Ok(vec![Lowered::Failed(failure)]),
        };
        let choice = match (choice, chooser) {
            (Lowered::Failed(failure), _) => Err(*failure),
            (Lowered::Tensor(index), Chooser::Index) => self.checked(at, Ok(index.reshape_to(&[]))),
            _ => self.checked(at, truth(choice)),
        };
        match choice {
            Ok(choice) => self.choose(at, choice, &functions, 0, arguments),
            Err(failure) => {
                // The branches are lowered all the same, to find what else stands in the way.
                let mut causes = vec![failure];
                for function in functions {
                    causes.extend(failures_among(&self.apply(at, function, arguments)?));
                }
                Ok(vec![Lowered::Failed(self.failures.add(None, causes))])
            }
        }
    }

    /// Picks among `functions`, which are the branches from `first` on, by halving them.
    fn choose(
        &mut self,
        at: &Named,
        choice: Term<'b>,
        functions: &[&'g Function],
        first: usize,
        arguments: &[Lowered<'b>],
    ) -> Result<Vec<Lowered<'b>>> {
        if let [only] = functions {
            return self.apply(at, only, arguments);
        }
        let (low, high) = functions.split_at(functions.len() / 2);
        let middle = first + low.len();
        // A negative index takes the last branch.
        let is_high = match choice.dtype() {
            DType::BOOL => choice,
            _ => choice.less(middle as i64).and(choice.greater(-1)).unary(Unary::Not),
        };
        let sides = [(high, middle), (low, first)];
        if let Some(is_high) = is_high.bool() {
            let (functions, first) = sides[usize::from(!is_high)];
            return self.choose(at, choice, functions, first, arguments);
        }
        let (outside, mut built) = (self.builder.mark(), Vec::new());
        for (functions, first) in sides {
            self.builder.open(Block::default());
            let results = self.choose(at, choice, functions, first, arguments)?;
            built.push((self.builder.close(&[]), results));
        }
        let mut routes = Vec::new();
        for (a, b) in built[0].1.iter().zip(&built[1].1) {
            let causes = failures_among([a, b]);
            routes.push(match (a, b) {
                _ if !causes.is_empty() => Route::Outside(Lowered::Failed(self.failures.add(None, causes))),
                (Lowered::Tensor(x), Lowered::Tensor(y)) if x == y && outside.follows(*x) => Route::Outside(a.clone()),
                _ => match self.checked(at, Carrier::for_both(self.builder, a, b)) {
                    Ok(Some((carrier, ty))) => Route::Carried(carrier, ty),
                    Ok(None) => Route::Outside(a.clone()),
                    Err(failure) => Route::Outside(Lowered::Failed(failure)),
                },
            });
        }
        let outputs = self.join(is_high, built, routes);
        Ok(self.checked(at, Ok(outputs)).unwrap_or_else(|failure| vec![Lowered::Failed(failure)]))
    }

    fn join(
        &self,
        condition: Term<'b>,
        sides: Vec<(Block, Vec<Lowered<'b>>)>,
        routes: Vec<Route<'b>>,
    ) -> Vec<Lowered<'b>> {
        let builder = self.builder;
        let with_results = |(block, values): (Block, Vec<Lowered<'b>>)| {
            builder.open(block);
            let mut results = Vec::new();
            for (route, value) in routes.iter().zip(&values) {
                if let Route::Carried(carrier, ty) = route {
                    results.extend(carrier.load(value, ty));
                }
            }
            builder.close(&results)
        };
        let blocks = sides.into_iter().map(with_results).collect();
        let mut outputs = builder.step(Primitive::If, &[condition], blocks).into_iter();
        let arrive = |route| match route {
            Route::Outside(value) => value,
            Route::Carried(carrier, _) => carrier.unload(|| outputs.next().unwrap_or(condition)),
        };
        routes.into_iter().map(arrive).collect()
    }
}
