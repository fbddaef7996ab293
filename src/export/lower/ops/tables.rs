//! Lookup tables that the graph fills with constants.

use std::rc::Rc;

use crate::export::lower::site::{Lowered, Lowering, Site};
use crate::program::{Primitive, Term};
use crate::support::HashSet;
use crate::tensor::{Constant, DType, Tensor, TensorResult};

/// Integer keys are looked up by plain indexing, which every runtime has, if that wastes no more places than this.
const MOST_GAPS: usize = 4096;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(&["HashTable", "HashTableV2"], |_| Ok(vec![Lowered::Table(Rc::default())])),
    Lowering::general(&["InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2"], fill),
    Lowering::single(&["LookupTableFind", "LookupTableFindV2"], find),
    Lowering::single(&["LookupTableSize", "LookupTableSizeV2"], |node| {
        let keys = contents(node)?.0.to_tensor()?;
        let count = match keys.dtype() {
            DType::STRING => keys.values::<bytes::Bytes>()?.iter().collect::<HashSet<_>>().len(),
            _ => keys.to_i64s()?.into_iter().collect::<HashSet<_>>().len(),
        };
        Ok(node.builder.int(count as i64))
    }),
];

fn fill<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let (Lowered::Table(table), Some(keys), Some(values)) =
        (&node.operands[0], node.input(1).constant(), node.input(2).constant())
    else {
        fail!("its keys and values must be constants")
    };
    ensure!(
        keys.dims().len() == 1 && keys.dims() == values.dims(),
        "its keys and values are not vectors of one length"
    );
    // TensorFlow fills a table once, and fails if it is given other entries later.
    table.get_or_init(|| (keys, values));
    Ok(Vec::new())
}

fn contents(node: &Site) -> TensorResult<(Constant, Constant)> {
    let Lowered::Table(table) = &node.operands[0] else { fail!("its table is not made in the graph") };
    let Some(contents) = table.get() else { fail!("nothing in the graph fills its table with constants") };
    Ok(contents.clone())
}

fn find<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, (keys, values), default) = (node.builder, contents(node)?, node.input(2));
    ensure!(default.rank() == 0, "its default is not a scalar");
    let choices = builder.concat(&[builder.constant(values.clone()), default.unsqueeze(&[0])], 0);
    let missing = keys.len() as i64;
    if keys.is_empty() {
        return Ok(default.expand(node.input(1).shape()));
    }
    let (x, keys) = match keys.dtype() {
        DType::STRING => (node.input(1), keys),
        _ => (node.input(1).as_index(), Tensor::vector(keys.to_tensor()?.to_i64s()?).into()),
    };
    if let Some((first, places)) = places_by_key(&keys) {
        // The place before the first key's and the one after the last key's stand for all other keys.
        let last = first + places.len() as i64 - 1;
        return Ok(choices.gather(0, builder.ints(&places)).gather(0, x.max(first).min(last) - first));
    }
    if let (Some(default), DType::INT64 | DType::FLOAT | DType::STRING) = (default.constant(), values.dtype()) {
        return Ok(x.apply(Primitive::Lookup { keys, values, default }, &[]));
    }
    let places = Tensor::vector((0..missing).collect()).into();
    Ok(choices
        .gather(0, x.apply(Primitive::Lookup { keys, values: places, default: Tensor::scalar(missing).into() }, &[])))
}

/// A number below all keys, and the place among the keys of each number from there to just above them.
fn places_by_key(keys: &Constant) -> Option<(i64, Vec<i64>)> {
    let keys = keys.to_tensor().ok()?.to_i64s().ok()?;
    let (first, last) = (keys.iter().min()?.checked_sub(1)?, keys.iter().max()?.checked_add(1)?);
    let span = usize::try_from(last.checked_sub(first)?).ok().filter(|&span| span <= 2 * keys.len() + MOST_GAPS)?;
    let mut places = vec![keys.len() as i64; span + 1];
    keys.iter().zip(0..).for_each(|(key, place)| places[(key - first) as usize] = place);
    Some((first, places))
}
