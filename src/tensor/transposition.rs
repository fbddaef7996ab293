//! Weights with their axes in another order, which are moved only when they are read or written.

use std::io::{self, Write};

use bytemuck::Pod;
use smallvec::SmallVec;

use super::Constant;

/// The side of the squares that are moved at once. A row of one fills a cache line with `float`s.
const TILE: usize = 16;
/// Rows of the result that are made in one walk over the source, as long as they fit in the cache.
const SLAB_BYTES: usize = 512 * 1024;

#[derive(Clone)]
pub(super) struct Transposition {
    /// Its elements have a fixed size.
    pub source: Constant,
    /// Axis `i` of the result is axis `order[i]` of the source.
    pub order: SmallVec<[usize; 4]>,
}

impl Transposition {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // A folded batch norm scales whole rows of the result, which is cheapest while they are in the cache.
        if let Some((stored, factors)) = self.source.scaled_along_last_axis() {
            let scale = |row: usize, values: &mut [[u8; 4]]| {
                values.iter_mut().for_each(|value| *value = (f32::from_le_bytes(*value) * factors[row]).to_le_bytes());
            };
            return self.write_rows(stored.as_chunks().0, scale, out);
        }
        let computed;
        let bytes = match self.source.as_bytes() {
            Some(bytes) => bytes,
            None => {
                computed = self.source.to_tensor().map_err(io::Error::other)?;
                computed.as_bytes().map_err(io::Error::other)?
            }
        };
        match self.source.dtype().size() {
            Some(1) => self.write_elements(bytes, out),
            Some(2) => self.write_elements::<[u8; 2]>(bytes.as_chunks().0, out),
            Some(4) => self.write_elements::<[u8; 4]>(bytes.as_chunks().0, out),
            Some(8) => self.write_elements::<[u8; 8]>(bytes.as_chunks().0, out),
            _ => self.write_elements::<[u8; 16]>(bytes.as_chunks().0, out),
        }
    }

    /// Where in the source each combination of indices along these of its axes lies.
    fn offsets(&self, axes: &[usize]) -> Vec<usize> {
        let dims = self.source.dims();
        axes.iter().fold(vec![0], |offsets, &axis| {
            let stride: usize = dims[axis + 1..].iter().product();
            offsets.iter().flat_map(|offset| (0..dims[axis]).map(move |index| offset + index * stride)).collect()
        })
    }

    fn write_elements<T: Pod>(&self, source: &[T], out: &mut dyn Write) -> io::Result<()> {
        self.write_rows(source, |_, _| {}, out)
    }

    /// The source's last axis numbers the rows of the result, and the axes that come after it there the columns.
    fn write_rows<T: Pod>(
        &self,
        source: &[T],
        finish: impl Fn(usize, &mut [T]),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if source.is_empty() {
            return Ok(());
        }
        let last = self.order.len() - 1;
        let place = self.order.iter().position(|&axis| axis == last).unwrap_or(last);
        let (rows, columns) = (self.source.dims()[last], self.offsets(&self.order[place + 1..]));
        let slab_rows = (SLAB_BYTES / size_of::<T>() / columns.len()).max(1).next_multiple_of(TILE).min(rows);
        let mut slab = vec![T::zeroed(); slab_rows * columns.len()];
        for start in self.offsets(&self.order[..place]) {
            for first in (0..rows).step_by(slab_rows) {
                let slab = &mut slab[..slab_rows.min(rows - first) * columns.len()];
                fill_slab(&source[start + first..], &columns, slab);
                (first..).zip(slab.chunks_mut(columns.len())).for_each(|(row, values)| finish(row, values));
                out.write_all(bytemuck::cast_slice(slab))?;
            }
        }
        Ok(())
    }
}

/// Sets element `[row, column]` of the slab to `source[columns[column] + row]`.
fn fill_slab<T: Pod>(source: &[T], columns: &[usize], slab: &mut [T]) {
    let width = columns.len();
    for (first_column, offsets) in (0..).step_by(TILE).zip(columns.chunks(TILE)) {
        for (first_row, rows) in (0..).step_by(TILE).zip(slab.chunks_mut(TILE * width)) {
            if let Ok(offsets) = <&[usize; TILE]>::try_from(offsets)
                && rows.len() == TILE * width
            {
                let tile: [&[T; TILE]; TILE] = offsets
                    .map(|offset| source[offset + first_row..].first_chunk().expect("the rows lie in the source"));
                for (row, target) in (0..TILE).zip(rows.chunks_exact_mut(width)) {
                    target[first_column..][..TILE].copy_from_slice(&tile.map(|column| column[row]));
                }
                continue;
            }
            for (row, target) in (first_row..).zip(rows.chunks_exact_mut(width)) {
                target[first_column..].iter_mut().zip(offsets).for_each(|(it, offset)| *it = source[offset + row]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::ops::copy;
    use crate::tensor::{Constant, Tensor};

    #[test]
    fn weights_that_are_yet_to_be_scaled_are_scaled_on_the_way() {
        let stored: Vec<_> = (0..5 * 18).flat_map(|at| (at as f32).to_le_bytes()).collect();
        let weights = Constant::packed(crate::tensor::DType::FLOAT, &[5, 18], stored.into()).unwrap();
        for (count, run) in [(18, 1), (5, 18), (9, 1)] {
            let scaled = weights.scaled(&(2..2 + count).map(f64::from).collect::<Vec<_>>(), run).unwrap();
            let wanted = copy::transpose(&scaled.to_tensor().unwrap(), &[1, 0]).unwrap();
            assert_eq!(scaled.transposed(&[1, 0]).unwrap().to_tensor().unwrap(), wanted);
        }
    }

    #[test]
    fn agrees_with_the_kernel_in_whole_and_broken_tiles() {
        let tensor = Tensor::new(&[3, 2, 19, 35], (0..3990).collect::<Vec<i32>>()).unwrap();
        for order in [[3, 2, 0, 1], [0, 1, 3, 2], [2, 0, 1, 3], [1, 3, 0, 2]] {
            let lazy = Constant::from(tensor.clone()).transposed(&order).unwrap();
            let wanted = copy::transpose(&tensor, &order).unwrap();
            assert_eq!(lazy.to_tensor().unwrap(), wanted);
            let twice = lazy.transposed(&order).unwrap().to_tensor().unwrap();
            assert_eq!(twice, copy::transpose(&wanted, &order).unwrap());
        }
    }
}
