//! The types after branches, loops and steps on sequences.

use super::{OPEN_RANK, Typing, without};
use crate::program::{Block, Sequence, Size, Type, Value};
use crate::tensor::{DType, TensorResult};

impl Typing<'_> {
    pub fn sequence(&self, kind: Sequence) -> TensorResult<Type> {
        let Some(list) = self.types.first() else { fail!("its list is missing") };
        ensure!(list.is_sequence != (kind == Sequence::Unstack), "it mixes up a list and a tensor");
        // No size of an item holds for another, unless it is a number.
        let own = |size: &Size| if size.known().is_some() { size.clone() } else { self.builder.unnamed_size() };
        let item = Type::tensor(list.dtype, list.dims.iter().map(own));
        let with_first = |rest: &[Size]| [&[self.builder.unnamed_size()], rest].concat();
        Ok(match kind {
            Sequence::Unstack => {
                ensure!(item.rank() > 0, "it is given a scalar");
                Type { is_sequence: true, ..Type::tensor(list.dtype, without(&item.dims, &[0])) }
            }
            Sequence::Get => item,
            Sequence::Insert => {
                let Some(added) = self.types.get(1) else { fail!("its item is missing") };
                ensure!(added.dtype == list.dtype, "it puts {} in a list of {}", added.dtype, list.dtype);
                // Items that are yet to be written may have any rank, and are never read.
                let dims = if added.rank() == list.rank() {
                    self.either(list, added)?.dims
                } else {
                    added.dims.iter().map(own).collect()
                };
                Type { dims, ..list.clone() }
            }
            Sequence::Length => Type::tensor(DType::INT64, []),
            Sequence::Stack => Type::tensor(list.dtype, with_first(&item.dims)),
            Sequence::Concat => {
                ensure!(item.rank() > 0, "its items are scalars");
                Type::tensor(list.dtype, with_first(&item.dims[1..]))
            }
            Sequence::Erase => list.clone(),
        })
    }

    /// What holds of a value that has either type.
    fn either(&self, a: &Type, b: &Type) -> TensorResult<Type> {
        ensure!(!a.has_open_rank && !b.has_open_rank, "{OPEN_RANK}");
        ensure!(a.dtype == b.dtype, "a value is {} or {}", a.dtype, b.dtype);
        ensure!(a.rank() == b.rank(), "the rank of a value is {} or {}, and must be fixed", a.rank(), b.rank());
        let common = |(a, b): (&Size, &Size)| self.or_unnamed(a.common(b));
        Ok(Type { dims: a.dims.iter().zip(&b.dims).map(common).collect(), ..a.clone() })
    }

    fn block_types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.builder.term(value).ty()).collect()
    }

    pub fn branch(&self, blocks: &[Block]) -> TensorResult<Vec<Type>> {
        let ([condition], [if_true, if_false]) = (self.exactly()?, blocks) else { fail!("it needs two branches") };
        ensure!(*condition == Type::tensor(DType::BOOL, []), "its condition is not a single bool");
        let (a, b) = (self.block_types(&if_true.results), self.block_types(&if_false.results));
        ensure!(a.len() == b.len(), "its branches give {} and {} results", a.len(), b.len());
        a.iter().zip(&b).map(|(a, b)| self.either(a, b)).collect()
    }

    pub fn repeat(&self, blocks: &[Block]) -> TensorResult<Vec<Type>> {
        let ([most_passes, goes_on, first @ ..], [body]) = (&self.types[..], blocks) else { fail!("it is not whole") };
        ensure!(*most_passes == Type::tensor(DType::INT64, []), "its count is not a single int64");
        ensure!(*goes_on == Type::tensor(DType::BOOL, []), "its condition is not a single bool");
        let (params, results) = (self.block_types(&body.params), self.block_types(&body.results));
        ensure!(params.len() == first.len() + 1 && results.len() >= params.len(), "its body does not fit it");
        let mut outputs = Vec::new();
        for (first, param) in first.iter().zip(&params[1..]) {
            outputs.push(if param.is_sequence { param.clone() } else { self.either(first, param)? });
        }
        let is_counted = [self.inputs[1], self.builder.term(body.results[0])].iter().all(|it| it.bool() == Some(true));
        let most = self.inputs[0].elements().and_then(|mut count| count.pop()).unwrap_or_default();
        let passes = self.or_unnamed(if is_counted { self.count(most) } else { Size::UNKNOWN });
        let stacked = |ty: &Type| Type::tensor(ty.dtype, [passes.clone()].into_iter().chain(ty.dims.iter().cloned()));
        outputs.extend(results[params.len()..].iter().map(stacked));
        Ok(outputs)
    }
}
