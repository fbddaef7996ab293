//! `transform_graph` with a transform of your own, which turns a 1×1 `Conv2D` into a `MatMul`:
//!
//! ```text
//! cargo run --example conv_to_matmul -- --in_graph=in.pb --out_graph=out.pb --transforms=conv_to_matmul
//! ```

use std::process::ExitCode;

use graph_transforms::cli;
use graph_transforms::ops::Attr;
use graph_transforms::pattern::{Match, NewNode, Pattern, Rewrite, Rule, Skip, Value, View, apply_rules};
use graph_transforms::tensor::{DType, Tensor};
use graph_transforms::transforms::{Registry, Transform};

const CONV_TO_MATMUL: Transform =
    Transform::new("conv_to_matmul", "Turns a 1x1 Conv2D into a MatMul.", |graph, _, log| {
        let conv =
            Pattern::op("Conv2D").inputs([Pattern::any().capture("image"), Pattern::constant().capture("filter")]);
        apply_rules(graph, &[Rule::new("convolutions", conv, as_matmul)], log)
    });

fn main() -> ExitCode {
    cli::transform_graph(std::env::args_os(), &Registry::standard().with(CONV_TO_MATMUL)).into()
}

/// Each pixel is a row of channels, and the filter is a matrix. `--verbose` shows the reason of each `Skip`.
fn as_matmul(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (conv, image, filter) = (&view[found.root()], found.port("image"), found.constant("filter"));
    let &[1, 1, depth, count] = filter.dims() else { return Err(Skip::SILENTLY) };
    let text = |name| conv.attr(name).and_then(Attr::string);
    Skip::unless(text("data_format") == Some("NHWC"), "its channels come first")?;
    Skip::unless(text("padding") != Some("EXPLICIT"), "it pads the image")?;
    Skip::unless(conv.attr("strides").and_then(Attr::ints) == Some(vec![1; 4]), "it has strides")?;
    let Some(&[_, Some(height), Some(width), Some(channels)]) = view.shape(image).dims() else {
        return Err(Skip::because("the size of its image is not known"));
    };
    Skip::unless(channels == depth, "it is grouped")?;

    // The first size is left to follow from the others, so that the batch size need not be known.
    let reshape = |value: Value, sizes: &[usize]| {
        let shape = Tensor::vector(std::iter::once(-1).chain(sizes.iter().map(|&size| size as i64)).collect());
        NewNode::new("Reshape").attr("T", filter.dtype()).attr("Tshape", DType::INT64).input(value).input(shape)
    };
    let rows = reshape(image.into(), &[depth]);
    let product = NewNode::new("MatMul").attr("T", filter.dtype()).input(rows).input(filter.reshaped(&[depth, count])?);
    Ok(Rewrite::replace(found.root(), reshape(product.into(), &[height, width, count])))
}

#[cfg(test)]
mod tests {
    use graph_transforms::graph::Graph;
    use graph_transforms::interpreter;
    use graph_transforms::model::{LoadOptions, Model};
    use graph_transforms::pipeline::Pipeline;

    use super::*;

    /// A convolution of `x` before and after the transform.
    fn before_and_after(stride: usize) -> [Graph; 2] {
        let text = format!(
            r#"node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
                 attr {{ key: "shape" value {{ shape {{ dim [{{size: -1}}, {{size: 4}}, {{size: 5}}, {{size: 2}}] }} }} }} }}
               node {{ name: "w" op: "Const" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
                 attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT float_val: [1, -2, 3, 5, 7, -11]
                   tensor_shape {{ dim [{{size: 1}}, {{size: 1}}, {{size: 2}}, {{size: 3}}] }} }} }} }} }}
               node {{ name: "y" op: "Conv2D" input: ["x", "w"] attr {{ key: "T" value {{ type: DT_FLOAT }} }}
                 attr {{ key: "padding" value {{ s: "SAME" }} }}
                 attr {{ key: "strides" value {{ list {{ i: [1, {stride}, {stride}, 1] }} }} }} }}"#
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let before = Model::load(file.path(), &LoadOptions::default()).unwrap().graph;
        let mut after = before.clone();
        let pipeline = Pipeline::parse("conv_to_matmul", &Registry::standard().with(CONV_TO_MATMUL)).unwrap();
        pipeline.run(&mut after).unwrap();
        [before, after]
    }

    fn has(graph: &Graph, op: &str) -> bool {
        graph.nodes().any(|(_, node)| node.op() == op)
    }

    #[test]
    fn the_product_gives_what_the_convolution_does() {
        let [before, after] = before_and_after(1);
        assert!(has(&after, "MatMul") && !has(&after, "Conv2D"));
        let image = Tensor::new(&[3, 4, 5, 2], (0..120_u8).map(f32::from).collect()).unwrap();
        let run = |graph| interpreter::run(graph, &[("x", image.clone())], &["y"]).unwrap();
        assert_eq!(run(&after), run(&before));
    }

    #[test]
    fn a_convolution_with_strides_stays() {
        assert!(has(&before_and_after(2)[1], "Conv2D"));
    }
}
