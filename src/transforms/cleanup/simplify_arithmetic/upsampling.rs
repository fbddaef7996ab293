//! Keras 3 spells `UpSampling2D` as a `tf.repeat` of the rows and one of the columns. Together they are one resize.

use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Class, Size};
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View};
use crate::tensor::{DType, Tensor};

/// How many repeats in a row are joined, and how far back a convolution is looked for.
const LOOK_BACK: usize = 8;
/// A resize finds its pixels in `float`, which is exact up to this size.
const LARGEST_SIZE: usize = 1 << 21;
/// The graph version of TensorFlow 1.14, which brought `half_pixel_centers`.
const FIRST_PRODUCER_WITH_CENTERS: i32 = 38;

pub(super) fn repeated_pixels() -> Rule<'static> {
    let pattern = Pattern::op("Reshape").inputs([Pattern::op("Tile"), Pattern::any()]);
    Rule::new("repeats of pixels", pattern, |view, found| resize(view, found.root()))
}

/// Each row (axis 1) or column (axis 2) of `image`, `factor` times.
struct Repeat {
    image: Port,
    axis: usize,
    factor: usize,
}

impl Repeat {
    fn giving(view: View, result: Port) -> Option<Self> {
        let tiled = view.producer(result).filter(|node| node.op() == "Reshape")?.input(0)?;
        let [expanded, multiples] = view.producer(tiled).filter(|node| node.op() == "Tile")?.exact_inputs()?;
        let image = view.producer(expanded).filter(|node| node.is_a(Class::Reshapes))?.input(0)?;
        let (axis, factor) = match view.fact(multiples).ints()?[..] {
            [1, 1, factor @ (2..), 1, 1] => (1, usize::try_from(factor).ok()?),
            [1, 1, 1, factor @ (2..), 1] => (2, usize::try_from(factor).ok()?),
            _ => return None,
        };
        let before = view.sizes(image).axes().filter(|sizes| sizes.len() == 4)?.to_vec();
        let (mut with_unit, mut after) = (before.clone(), before);
        with_unit.insert(axis + 1, Size::ONE);
        after[axis] = &after[axis] * &factor.into();
        // A reshape keeps the number of elements, so the batch follows from the other sizes.
        let has_sizes = |port: Port, wanted: &[Size]| {
            let sizes = view.sizes(port);
            sizes.rank() == Some(wanted.len()) && (1..wanted.len()).all(|axis| sizes.size(axis).is_same(&wanted[axis]))
        };
        let is_repeat = has_sizes(expanded, &with_unit) && has_sizes(result, &after);
        (is_repeat && view.is_single_use(tiled.node)).then_some(Self { image, axis, factor })
    }
}

/// The one node that reads more of `id` than its shape.
fn only_reader(view: View, id: NodeId) -> Option<NodeId> {
    let mut readers = view[id].uses().iter().map(|used| used.node).filter(|&reader| view[reader].op() != "Shape");
    let first = readers.next()?;
    (readers.next().is_none() && !view[id].is_pinned()).then_some(first)
}

fn is_repeated_next(view: View, id: NodeId) -> bool {
    let mut readers = std::iter::successors(Some(id), |&id| only_reader(view, id));
    let next = readers.nth(3).and_then(|reshape| Repeat::giving(view, reshape.into()));
    next.is_some_and(|next| next.image == id.into())
}

fn follows_convolution(view: View, image: Port) -> bool {
    let earlier = |port: &Port| view.producer(*port)?.inputs().find(|input| view[input.node].op() != "Const");
    let mut path = std::iter::successors(Some(image), earlier).take(LOOK_BACK).map(|port| &view[port.node]);
    path.any(|node| node.is_a(Class::Convolution) || node.is_a(Class::TransposedConvolution))
}

fn resize(view: View, root: NodeId) -> Result<Rewrite, Skip> {
    let last = Repeat::giving(view, root.into()).or_skip()?;
    let dtype = view.dtype(last.image).or_skip()?;
    ((dtype == DType::FLOAT || dtype.is_half_width()) && !is_repeated_next(view, root)).or_skip()?;
    let earlier = |later: &Repeat| only_reader(view, later.image.node).and_then(|_| Repeat::giving(view, later.image));
    let (mut image, mut factors) = (last.image, [1_usize; 2]);
    for repeat in std::iter::successors(Some(last), earlier).take(LOOK_BACK) {
        image = repeat.image;
        factors[repeat.axis - 1] = factors[repeat.axis - 1].saturating_mul(repeat.factor);
    }
    // Attention repeats one axis too, of tensors that may be empty. A resize takes no empty image.
    (!factors.contains(&1) || follows_convolution(view, image)).or_skip()?;
    let shape = view.shape(image);
    (1..4).all(|axis| shape.dim(axis) != Some(0)).or_skip()?;
    let sizes = [0, 1].map(|axis| shape.dim(axis + 1).unwrap_or(1).saturating_mul(factors[axis]));
    sizes.iter().all(|&size| size <= LARGEST_SIZE).or_skip()?;

    let as_tensor = |numbers: [usize; 2]| Tensor::vector(numbers.map(|number| number as i32).to_vec());
    let size = if shape.dim(1).is_some() && shape.dim(2).is_some() {
        as_tensor(sizes).into()
    } else {
        computed_size(image, as_tensor(factors))
    };
    let mut resize = NewNode::new("ResizeNearestNeighbor").input(image).input(size);
    // Sampled at its very edge, a pixel would be missed where the factor's reciprocal is rounded down.
    if factors.iter().any(|&factor| f64::from(1.0 / factor as f32) < 1.0 / factor as f64) {
        (view.is_function_body() || Graph::producer(&view) >= FIRST_PRODUCER_WITH_CENTERS).or_skip()?;
        resize = resize.attr("half_pixel_centers", true);
    }
    Ok(Rewrite::replace(root, resize))
}

/// `shape(image)[1:3] * factors`, node for node as Keras 2 wrote it, which OpenCV recognizes.
fn computed_size(image: Port, factors: Tensor) -> Value {
    let bounds = [1, 3, 1].map(|bound| Tensor::vector(vec![bound]));
    let sizes = NewNode::new("StridedSlice").input(NewNode::new("Shape").input(image)).inputs(bounds);
    NewNode::new("Mul").input(sizes).input(factors).into()
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_values, ops};

    /// `tf.repeat`, with its result's sizes worked out at run time.
    fn repeat(name: &str, x: &str, axis: usize, factor: usize) -> String {
        let factors = |rank: usize, at: usize| {
            (0..rank).map(|axis| if axis == at { factor.to_string() } else { "1".into() }).collect::<Vec<_>>().join(",")
        };
        format!(
            "{name}_axis = int32[] {{{}}}
            {name}_expanded = ExpandDims({x}, {name}_axis)
            {name}_multiples = int32[5] {{{}}}
            {name}_tiled = Tile({name}_expanded, {name}_multiples)
            {name}_shape = Shape({x})
            {name}_factors = int32[4] {{{}}}
            {name}_size = Mul({name}_shape, {name}_factors)
            {name} = Reshape({name}_tiled, {name}_size)\n",
            axis + 1,
            factors(5, axis + 1),
            factors(4, axis)
        )
    }

    fn upsampling(shape: &str, rows: usize, columns: usize) -> String {
        let (rows, columns) = (repeat("rows", "x", 1, rows), repeat("y", "rows", 2, columns));
        format!("x = Placeholder() dtype=float shape=shape[{shape}]\n{rows}{columns}")
    }

    fn cleaned(text: &str) -> String {
        ops(&assert_same_values("optimize_for_inference", text))
    }

    #[test]
    fn any_factors_make_one_resize() {
        for (rows, columns) in [(2, 2), (3, 7), (41, 2), (5, 47)] {
            assert_eq!(cleaned(&upsampling("?,3,4,2", rows, columns)), "ResizeNearestNeighbor");
            assert_eq!(cleaned(&upsampling("?,?,?,2", rows, columns)), "Shape StridedSlice Mul ResizeNearestNeighbor");
        }
    }

    #[test]
    fn one_axis_is_resized_only_in_an_image() {
        let x = "x = Placeholder() dtype=float shape=shape[2,3,4,2]";
        assert_leaves("simplify_arithmetic", &format!("{x}\n{}", repeat("y", "x", 1, 2)));
        let conv = "w = float[1,1,2,2]\nconv = Conv2D(x, w) strides=[1,1,1,1] padding=\"SAME\"";
        assert_eq!(cleaned(&format!("{x}\n{conv}\n{}", repeat("y", "conv", 2, 3))), "Conv2D ResizeNearestNeighbor");
    }

    #[test]
    fn look_alikes_stay() {
        let text = upsampling("2,4,4,2", 2, 2);
        for changed in [
            text.replace("float", "bool"),
            text.replace("2,4,4,2", "2,0,4,2"),
            text.replace("y_factors = int32[4] {1,1,2,1}", "y_factors = int32[4] {1,1,1,2}"),
            text.replace("y_axis = int32[] {3}", "y_axis = int32[] {2}"),
        ] {
            assert_leaves("simplify_arithmetic", &changed);
        }
    }
}
