//! The ops that have an eight-bit kernel, and when that kernel computes what the float one does.

use crate::graph::{Node, NodeId};
use crate::ops::{Attr, Operation, channels_first};
use crate::pattern::{OrSkip, Skip, View};
use crate::tensor::{DType, Dim, Shape};
use crate::transforms::shared::patches::{plain_window, supported_window};

/// The eight-bit form of an op, whose name is `Quantized` and the op's.
pub(super) struct Kernel {
    op: &'static str,
    /// The attributes that give the type of an eight-bit input.
    input_types: &'static [&'static str],
    /// The attribute that gives the result's type, if that is 32 bits wide.
    pub wide_output: Option<&'static str>,
    copied_attrs: &'static [&'static str],
    /// The input that is a shape or an axis.
    pub plain_input: Option<usize>,
    check: fn(View, &Node) -> Result<(), Skip>,
}

const PLAIN: Kernel = Kernel {
    op: "",
    input_types: &["T"],
    wide_output: None,
    copied_attrs: &[],
    plain_input: None,
    check: |_, _| Ok(()),
};
const BINARY: Kernel = Kernel { input_types: &["T1", "T2"], wide_output: Some("Toutput"), ..PLAIN };
const POOL: Kernel = Kernel { copied_attrs: &["ksize", "strides", "padding"], check: check_pool, ..PLAIN };

const KERNELS: &[Kernel] = &[
    Kernel { op: "Add", check: check_broadcast, ..BINARY },
    Kernel { op: "AvgPool", ..POOL },
    Kernel { op: "BiasAdd", wide_output: Some("out_type"), check: check_bias, ..BINARY },
    Kernel { op: "Concat", copied_attrs: &["N"], plain_input: Some(0), check: check_axis, ..PLAIN },
    Kernel {
        op: "Conv2D",
        input_types: &["Tinput", "Tfilter"],
        wide_output: Some("out_type"),
        copied_attrs: &["strides", "padding"],
        check: check_convolution,
        ..PLAIN
    },
    Kernel { op: "MatMul", copied_attrs: &["transpose_a", "transpose_b"], ..BINARY },
    Kernel { op: "MaxPool", ..POOL },
    Kernel { op: "Mul", check: check_broadcast, ..BINARY },
    Kernel { op: "Relu", input_types: &["Tinput"], ..PLAIN },
    Kernel { op: "Relu6", input_types: &["Tinput"], ..PLAIN },
    Kernel { op: "Reshape", copied_attrs: &["Tshape"], plain_input: Some(1), ..PLAIN },
    Kernel {
        op: "ResizeBilinear",
        copied_attrs: &["align_corners", "half_pixel_centers"],
        plain_input: Some(1),
        ..PLAIN
    },
];

impl Kernel {
    /// The kernel that can stand in for a node.
    pub fn of(view: View, id: NodeId) -> Result<&'static Self, Skip> {
        let node = &view[id];
        let kernel = KERNELS.iter().find(|kernel| kernel.op == node.op()).or_skip()?;
        (node.attr("T").and_then(Attr::dtype) == Some(DType::FLOAT)).or_skip()?;
        Skip::unless(node.operation().input_count() == Some(node.inputs().len()), "it lacks an input")?;
        (kernel.check)(view, node).map(|()| kernel)
    }

    pub fn operation(&self, float: &Node) -> Operation {
        let types = self.input_types.iter().map(|&name| (name, DType::QUINT8.into()));
        let types = types.chain(self.wide_output.map(|name| (name, DType::QINT32.into())));
        let copied =
            self.copied_attrs.iter().filter_map(|&name| Some((name, float.operation().attrs().get(name)?.clone())));
        let blank = Operation::new(&format!("Quantized{}", self.op));
        types.chain(copied).fold(blank, |operation, (name, value): (_, Attr)| operation.with(name, value))
    }

    /// Whether it takes all minima and then all maxima, rather than a range after a range.
    pub fn groups_its_bounds(&self) -> bool {
        self.op == "Concat"
    }
}

fn check_convolution(view: View, conv: &Node) -> Result<(), Skip> {
    let slides = supported_window(view, conv)?.slides;
    Skip::unless(slides.iter().all(|slide| slide.stride == slides[0].stride), "its two strides differ")
}

fn check_pool(_: View, pool: &Node) -> Result<(), Skip> {
    plain_window(pool)?;
    let size = pool.attr("ksize").and_then(Attr::ints).unwrap_or_default();
    Skip::unless(matches!(size[..], [1, _, _, 1]), "it pools over the batch or the channels")
}

fn check_bias(_: View, add: &Node) -> Result<(), Skip> {
    Skip::unless(!channels_first(add.operation())?, "its channels come first")
}

fn check_axis(view: View, concat: &Node) -> Result<(), Skip> {
    let axis = concat.input(0).and_then(|axis| view.fact(axis).int());
    Skip::unless(axis.is_some_and(|axis| axis >= 0), "its axis may count from the end")
}

/// The kernels run through the smaller operand again and again, whatever the shapes. That is broadcasting only if
/// its shape is the end of the other's.
fn check_broadcast(view: View, node: &Node) -> Result<(), Skip> {
    let significant =
        |shape: Shape| Some(shape.dims()?.iter().copied().skip_while(|&size| size == Some(1)).collect::<Vec<Dim>>());
    let mut shapes = node.exact_inputs::<2>().or_skip()?.map(|port| significant(view.shape(port)));
    shapes.sort_by_key(|dims| dims.as_ref().map_or(usize::MAX, Vec::len));
    let repeats = match shapes {
        [Some(short), _] if short.is_empty() => true,
        [Some(short), Some(long)] => {
            let end = &long[long.len() - short.len()..];
            let is_first_whole = short.len() == long.len() || end[0].is_some_and(|size| size > 1);
            is_first_whole && short[1..] == end[1..] && !short[1..].contains(&None)
        }
        _ => false,
    };
    Skip::unless(repeats, "the eight-bit kernel may broadcast its shapes wrongly; set_input_shape may settle them")
}
