use bytes::Bytes;

use crate::analysis::Scope;
use crate::graph::{Graph, Port};
use crate::ops::{Fact, Operation};
use crate::pattern::{Editor, NewNode, Rewrite};
use crate::support::words::with_article;
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};
use crate::transforms::registry::args::parse_bool;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "freeze_inputs",
    "Turns an input, such as a training flag, into a constant of its own type. It wins over --inputs.",
    run,
)
.with_params(&[
    Param::new("name", Kind::Text, "The node to freeze.").required().repeatable(),
    Param::new(
        "value",
        Kind::Text,
        "A bool, number, string or list such as \"1,2\". Default: a PlaceholderWithDefault's own.",
    )
    .repeatable(),
])
.changes("an input is pinned");

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    for (name, value) in args.all("name").zip(args.paired("name", "value")?) {
        if graph.was_left_out(name) {
            log.note(format!("`{name}` is already gone: the outputs do not need it"));
            continue;
        }
        let port = graph.port(name)?;
        let frozen = match value {
            Some(text) => freeze(graph, port, text),
            None => take_default(graph, port),
        };
        frozen.map_err(|error| error.within(format_args!("cannot freeze `{name}`")))?;
    }
    Ok(())
}

fn freeze(graph: &mut Graph, port: Port, text: &str) -> Result<()> {
    let id = port.node;
    let mut editor = Editor::new(graph);
    let Fact { dtype, shape, .. } = editor.view().fact(port);
    let dtype = dtype.ok_or_else(|| Error::Transform("the graph does not tell its type".into()))?;
    let value = parse_value(text, dtype, &shape).map_err(|error| Error::Usage(error.to_string()))?;
    let is_conditional = editor.view().port_place(port).scope != Scope::ALWAYS;
    editor.graph.record_frozen(port, value.clone().into());
    if editor.graph.output_count(id) == Some(1) {
        // Like a feed, the value cuts off all that came before, but a node in a branch or loop must stay in it.
        let sources = if is_conditional { Vec::new() } else { editor.graph.disconnect(id) };
        editor.graph.remove_orphans(sources);
        let replaced = editor.apply(Rewrite::replace(id, NewNode::constant(value)));
        return replaced.map(drop).map_err(|_| Error::Transform("it cannot be replaced".into()));
    }
    if is_conditional || graph[id].fetched_ports().contains(&port.index) {
        return Err(Error::Transform("it is one of several outputs of its node; freeze a node that reads it".into()));
    }
    let constant = graph.add(&format!("{}_{}", graph[id].name(), port.index), Operation::constant(value), []);
    graph.redirect(port, constant.into());
    graph.remove_orphans([id, constant]);
    Ok(())
}

fn take_default(graph: &mut Graph, port: Port) -> Result<()> {
    let node = &graph[port.node];
    let ("PlaceholderWithDefault", Some(default)) = (node.op(), node.input(0)) else {
        return Err(Error::Usage(format!("{} has no default; add value=...", with_article(node.op()))));
    };
    let (id, dtype) = (port.node, node.attr("dtype").cloned());
    graph.set_fed(graph.inputs().to_vec().into_iter().filter(|&input| input != port));
    let mut editor = Editor::new(graph);
    let replacement = match editor.view().constant(default) {
        Some(value) => {
            editor.graph.record_frozen(port, value.clone());
            NewNode::constant(value)
        }
        None => dtype.into_iter().fold(NewNode::new("Identity").input(default), |node, dtype| node.attr("T", dtype)),
    };
    editor
        .apply(Rewrite::replace(id, replacement))
        .map(drop)
        .map_err(|_| Error::Transform("it cannot be replaced".into()))
}

/// One value fills a known shape. A list may have brackets, and takes the shape if it has as many elements.
fn parse_value(text: &str, dtype: DType, shape: &Shape) -> TensorResult<Tensor> {
    let is_one_string = dtype == DType::STRING && (shape.rank().is_none() || shape.element_count() == Some(1));
    let unbracketed = text.replace(['[', ']'], "");
    let mut words: Vec<_> = if is_one_string {
        vec![text]
    } else {
        unbracketed.trim().split_terminator(',').map(|word| word.trim().trim_matches('"')).collect()
    };
    let dims = match (shape.sizes(), shape.dims()) {
        (Some(sizes), _) => sizes,
        (None, Some(dims)) => {
            // The first unknown size takes up what the known ones leave.
            let mut rest = Some(words.len() / dims.iter().flatten().product::<usize>().max(1));
            dims.iter().map(|dim| dim.or_else(|| rest.take()).unwrap_or(1).max(usize::from(dim.is_none()))).collect()
        }
        (None, None) if words.len() == 1 && (is_one_string || !text.trim_start().starts_with('[')) => Vec::new(),
        (None, None) => vec![words.len()],
    };
    let count = checked_len(dtype, &dims)?;
    if let [only] = words[..] {
        words = vec![only; count];
    }
    ensure!(words.len() == count, "`{text}` has {} values, which do not fill its shape {shape}", words.len());
    match dtype {
        DType::STRING => Tensor::new(&dims, words.iter().map(|word| Bytes::copy_from_slice(word.as_bytes())).collect()),
        DType::BOOL => Tensor::new(&dims, parse_each(&words, dtype, parse_bool)?),
        _ if dtype.is_float() => Tensor::from_f64s(dtype, &dims, &parse_each(&words, dtype, parse_number)?),
        _ => dispatch!(dtype, T in integer => {
            let whole = |word: &str| {
                let exact = word.parse::<i128>().ok().or_else(|| Some(parse_number(word).filter(|it| it.fract() == 0.0)? as i128));
                num_traits::cast::<_, T>(exact?)
            };
            Tensor::new(&dims, parse_each(&words, dtype, whole)?)?.with_dtype(dtype)
        }),
    }
}

/// Old Keras kept its learning phase in a `uint8`, so `false` is a number too.
fn parse_number(word: &str) -> Option<f64> {
    word.parse().ok().or_else(|| parse_bool(word).map(f64::from))
}

fn parse_each<T>(words: &[&str], dtype: DType, parse: impl Fn(&str) -> Option<T>) -> TensorResult<Vec<T>> {
    let parsed = |word: &&str| match parse(word) {
        Some(value) => Ok(value),
        None => fail!("`{word}` is not a value of its type, {dtype}"),
    };
    words.iter().map(parsed).collect()
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_rewrites, error, try_on, with_output};

    fn frozen(attrs: &str, value: &str) -> crate::Result<String> {
        let mut graph = with_output(&format!("y = Placeholder() {attrs}"));
        graph.set_fed(graph.port("y").ok());
        let (graph, _) = try_on(graph, &format!("freeze_inputs(name=y, value={value})"))?;
        assert!(graph.inputs().is_empty() && graph.frozen_inputs().len() == 1);
        Ok(format!("{graph:?}").trim().trim_start_matches("y = ").to_owned())
    }

    #[test]
    fn values_take_the_type_and_shape_of_the_node() {
        for (attrs, value, expected) in [
            ("dtype=bool", "False", "bool[] {false}"),
            ("dtype=uint8", "false", "uint8[] {0}"),
            ("dtype=int64", "9007199254740993", "int64[] {9007199254740993}"),
            ("dtype=int32", "\"1, 2\"", "int32[2] {1, 2}"),
            ("dtype=float", "[0.5]", "float[1] {0.5}"),
            ("dtype=float shape=shape[2]", "1", "float[2] {1.0, 1.0}"),
            ("dtype=int32 shape=shape[?,2]", "[[1,2],[3,4]]", "int32[2,2] {1, 2, 3, 4}"),
            ("dtype=string", "\"a, b\"", "string[] {b\"a, b\"}"),
        ] {
            assert_eq!(frozen(attrs, value).unwrap(), expected);
        }
    }

    #[test]
    fn values_that_do_not_fit_are_named() {
        for (attrs, value) in
            [("dtype=float", "banana"), ("dtype=uint8", "300"), ("dtype=int32", "1.5"), ("dtype=bool", "2")]
        {
            assert!(frozen(attrs, value).unwrap_err().to_string().contains(value));
        }
        assert!(frozen("dtype=float shape=shape[3]", "\"1,2\"").is_err());
    }

    #[test]
    fn only_a_default_can_stand_in_for_a_value() {
        let text = "
            c = bool[] {true}
            a = PlaceholderWithDefault(c) shape=shape[]
            b = Placeholder() dtype=bool
            y = LogicalOr(a, b)";
        let after = "a = bool[] {true}\nb = bool[] {false}\ny = LogicalOr(a, b)";
        assert_rewrites("freeze_inputs(name=a, name=b, value=0)", text, after);
        assert!(error("freeze_inputs(name=b)", text).contains("add value="));
    }
}
