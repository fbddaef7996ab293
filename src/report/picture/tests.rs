use std::fmt::Write;

use super::arrows::Carries;
use super::diagram::Kind;
use super::layout::{Extent, Layout, Link};
use super::*;
use crate::graph::testing::{graph, unchecked_graph};

fn draw(graph: &Graph, focus: Focus, most_boxes: usize) -> Result<Picture> {
    Picture::new(graph, &PictureOptions { focus, most_boxes })
}

fn whole(text: &str, most_boxes: usize) -> Picture {
    draw(&graph(text), Focus::Whole, most_boxes).unwrap()
}

fn titles(picture: &Picture) -> Vec<&str> {
    picture.0.boxes.iter().map(|block| block.title.as_str()).collect()
}

fn titles_where(picture: &Picture, is_wanted: impl Fn(&diagram::Block) -> bool) -> Vec<&str> {
    picture.0.boxes.iter().filter(|block| is_wanted(block)).map(|block| block.title.as_str()).collect()
}

fn details<'a>(picture: &'a Picture, title: &str) -> &'a [String] {
    let found = picture.0.boxes.iter().find(|block| block.title == title);
    &found.unwrap_or_else(|| panic!("no `{title}` in {:?}", titles(picture))).details
}

fn arrows(picture: &Picture) -> Vec<String> {
    let titles = titles(picture);
    let spell = |it: &arrows::Arrow| format!("{} > {} {}", titles[it.from], titles[it.to], it.label).trim().to_owned();
    picture.0.arrows.iter().map(spell).collect()
}

const INPUT: &str = "x = Placeholder() dtype=float shape=shape[?,8]\n";

/// A dense layer under each of these prefixes, one after another, with weights whose names tell nothing.
fn layers(prefixes: impl IntoIterator<Item = (String, &'static str)>) -> String {
    let (mut text, mut last) = (INPUT.to_owned(), "x".to_owned());
    for (number, (prefix, activation)) in prefixes.into_iter().enumerate() {
        writeln!(text, "unknown_{number} = float[8,8] {{}}\n{prefix}product = MatMul({last}, unknown_{number})")
            .unwrap();
        writeln!(text, "{prefix}act = {activation}({prefix}product)").unwrap();
        last = format!("{prefix}act");
    }
    text + &format!("y = Identity({last})")
}

fn network() -> String {
    let activations = ["Relu", "Tanh", "Elu", "Selu", "Sigmoid"];
    layers(activations.into_iter().enumerate().map(|(number, op)| (format!("model/layer{number}/"), op)))
}

#[test]
fn a_small_graph_shows_every_node() {
    let picture = whole(&layers([("dense/".into(), "Relu")]), 50);
    let expected =
        ["x > dense/product [batch,8]", "unknown_0 > dense/product [8,8]", "dense/product > dense/act [batch,8]"];
    assert_eq!(arrows(&picture)[..3], expected);
    assert_eq!(details(&picture, "y"), ["output · Identity", "float [batch,8]"]);
    assert_eq!(titles_where(&picture, |block| block.kind == Kind::Input), ["x"]);
}

#[test]
fn scopes_fold_and_take_their_weights_along() {
    let picture = whole(&network(), 10);
    assert_eq!(titles(&picture), ["x", "…/layer0/", "…/layer1/", "…/layer2/", "…/layer3/", "…/layer4/", "y"]);
    assert_eq!(picture.0.notes, ["…/ is model/"]);
    assert_eq!(details(&picture, "…/layer1/"), ["MatMul, Tanh", "3 nodes · 256 B · 128 FLOPs"]);
    assert_eq!(arrows(&picture)[1], "…/layer0/ > …/layer1/ [batch,8]");
}

#[test]
fn repeats_are_told_once() {
    let picture = whole(&layers((0..30).map(|number| (format!("l{number}/"), "Relu"))), 10);
    assert_eq!(titles(&picture), ["x", "l0 to l29", "y"]);
    assert_eq!(details(&picture, "l0 to l29")[..2], ["30 alike, with in all:", "30 MatMul, 30 Relu"]);

    let picture = whole(&layers((0..30).map(|number| (format!("l{number}/"), ["Relu", "Tanh"][number % 2]))), 10);
    assert_eq!(details(&picture, "l2 to l29")[0], "the last 2 boxes 14 more times:");
}

#[test]
fn blocks_are_found_by_the_first_words_of_names() {
    let ops = ["Relu", "Tanh", "Elu", "Selu", "Sigmoid"];
    let graph = graph(&layers((0..20).map(|number| (format!("block{}_{}_", number / 4, number % 4), ops[number / 4]))));
    let picture = draw(&graph, Focus::Whole, 10).unwrap();
    assert_eq!(titles(&picture), ["x", "block0_*", "block1_*", "block2_*", "block3_*", "block4_*", "y"]);
    let opened = draw(&graph, Focus::Scope("block1_*".into()), 50).unwrap();
    assert_eq!(opened.0.heading, "block1_*: 12 nodes");
}

#[test]
fn any_graph_fits_and_every_node_is_in_one_box() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..40 {
        let (mut text, mut names) = (INPUT.to_owned(), vec!["x".to_owned()]);
        for number in 0..random.usize(20..200) {
            let scopes: String = (0..random.usize(..=round % 4)).map(|_| format!("s{}/", random.usize(..6))).collect();
            let reach = if round % 2 == 0 { 3 } else { names.len() };
            let [a, b] = [(); 2].map(|()| &names[names.len() - 1 - random.usize(..reach.min(names.len()))]);
            writeln!(text, "{scopes}n{number} = {}({a}, {b})", ["AddV2", "Mul", "Sub"][random.usize(..3)]).unwrap();
            names.push(format!("{scopes}n{number}"));
        }
        let most_boxes = random.usize(10..40);
        let picture = whole(&text, most_boxes);
        assert!((3..=most_boxes).contains(&picture.0.boxes.len()), "{round}: {:?}", titles(&picture));
        let op_lines = picture.0.boxes.iter().flat_map(|block| block.tooltip.lines().skip(1));
        let counted: usize = op_lines.map(|line| line.split(' ').next().unwrap().parse::<usize>().unwrap()).sum();
        assert_eq!(counted, names.len(), "{round}");
        assert_eq!(picture.to_svg(), whole(&text, most_boxes).to_svg());
    }
}

#[test]
fn a_flag_marks_its_branches_and_no_more() {
    let text = format!(
        "{INPUT}training = Placeholder() dtype=bool shape=shape[]
        before = Neg(x)
        switch = Switch(before, training)
        noisy = Exp(switch:1)
        merge = Merge(switch, noisy)
        after = Abs(merge)"
    );
    let picture = whole(&text, 50);
    assert_eq!(titles_where(&picture, |block| block.is_controlled), ["switch", "noisy", "merge"]);
    assert_eq!(titles_where(&picture, |block| block.kind == Kind::Flag), ["training"]);
    assert_eq!(picture.0.arrows.iter().filter(|arrow| arrow.carries == Carries::Flag).count(), 1);
}

const FUNCTIONS: &str = "
    x = Placeholder() dtype=float shape=shape[?,8]
    on = Placeholder() dtype=bool shape=shape[]
    w = float[8,4] {}
    y = PartitionedCall(x, w, on) Tout=[float] f=@model
    function model(a: float, b: float, c: bool) -> (pick) {
      product = MatMul(a, b)
      pick = If(c, product) Tout=[float] then_branch=@noisy else_branch=@plain
    }
    function noisy(a: float) -> (exp) {
      exp = Exp(a)
    }
    function plain(a: float) -> (same) {
      same = Identity(a)
    }";

#[test]
fn functions_open_as_scopes_with_their_callers_shapes_and_flags() {
    let picture = whole(FUNCTIONS, 50);
    assert_eq!(picture.0.heading, "4 nodes, and 4 in functions");
    assert!(arrows(&picture).contains(&"y/product > y/pick/then/exp [batch,4]".into()), "{:?}", arrows(&picture));
    assert_eq!(titles_where(&picture, |block| block.is_controlled), ["y/pick/else/same", "y/pick/then/exp", "y/pick"]);
    assert_eq!(titles_where(&picture, |block| block.kind == Kind::Flag), ["on"]);
    let heading = |focus| draw(&graph(FUNCTIONS), focus, 50).unwrap().0.heading;
    assert_eq!(heading(Focus::Scope("noisy".into())), "y/pick/then: 1 node");
    assert_eq!(heading(Focus::Around("exp".into())), "Around y/pick/then/exp");
}

#[test]
fn calls_that_double_at_each_level_stay_closed() {
    let mut text = format!("{INPUT}y = PartitionedCall(x) Tout=[float] f=@f0\n");
    for level in 0..40 {
        let call = |input| format!("PartitionedCall({input}) Tout=[float] f=@f{}", level + 1);
        writeln!(text, "function f{level}(a: float) -> (c) {{\nb = {}\nc = {}\n}}", call("a"), call("b")).unwrap();
    }
    // The last function calls the first.
    let picture = draw(&unchecked_graph(&text.replace("@f40", "@f0")), Focus::Whole, 20).unwrap();
    assert!(picture.0.notes.iter().any(|note| note.starts_with("Not opened")), "{:?}", picture.0.notes);
    assert!(picture.0.boxes.len() <= 20);
}

#[test]
fn a_scope_is_shown_between_its_neighbours() {
    let picture = draw(&graph(&network()), Focus::Scope("layer2".into()), 50).unwrap();
    let expected = [
        "unknown_2 > …/product [8,8]",
        "model/layer1/ > …/product [batch,8]",
        "…/product > …/act [batch,8]",
        "…/act > model/layer3/ [batch,8]",
    ];
    assert_eq!(arrows(&picture), expected);
}

#[test]
fn a_neighbourhood_says_where_it_goes_on() {
    let picture = draw(&graph(&network()), Focus::Around("layer2/act:0".into()), 50).unwrap();
    assert_eq!(titles_where(&picture, |block| block.is_centre), ["…/layer2/act"]);
    assert_eq!(details(&picture, "…/layer1/product")[1], "2 more inputs");
    assert_eq!(details(&picture, "…/layer4/product")[1], "1 more input, 1 more reader");
}

#[test]
fn a_wrong_name_gets_help() {
    let error = |focus| draw(&graph(&network()), focus, 50).unwrap_err().to_string();
    for (focus, says) in [
        (Focus::Scope("layr2".into()), "no scope `layr2`; did you mean `layer2`"),
        (Focus::Scope("layer2/act".into()), "is a node, not a scope"),
        (Focus::Around("layer2".into()), "is a scope, not a node"),
        (Focus::Around("model/layer2/akt".into()), "did you mean `model/layer2/act`"),
        (Focus::Around("act".into()), "several nodes end in `act`; choose one of `model/layer0/act`"),
    ] {
        assert!(error(focus.clone()).contains(says), "{}", error(focus));
    }
    assert!(draw(&graph(INPUT), Focus::Whole, 9).unwrap_err().to_string().contains("10 to 500"));
}

#[test]
fn what_no_output_needs_is_set_aside() {
    let mut graph = graph(&network());
    graph.declare(&["layer1/act"], &["layer2/act"]).unwrap();
    let picture = draw(&graph, Focus::Whole, 50).unwrap();
    assert_eq!(picture.0.boxes.len(), 5);
    assert!(details(&picture, "not needed")[1].starts_with("13 nodes"));
    assert_eq!(details(&picture, "…/layer1/act"), ["input · Tanh", "float [batch,8]"]);
}

#[test]
fn broken_and_empty_graphs_are_drawn() {
    let picture = draw(&unchecked_graph("a = Neg(b)\nb = Neg(a)\nc = Neg(c)"), Focus::Whole, 50).unwrap();
    assert_eq!(arrows(&picture), ["a > b", "b > a"]);
    assert!(picture.to_svg().contains("The graph is broken"));
    assert!(whole("", 50).to_svg().contains(">0 nodes<"));
}

#[test]
fn names_stay_text() {
    let mut graph = graph(INPUT);
    let input = graph.port("x").unwrap();
    graph.add("a\"]<b>&lt;\\N\u{1}\n\u{202e}", "<op>".into(), [input]);
    let picture = draw(&graph, Focus::Whole, 50).unwrap();
    let (svg, dot) = (picture.to_svg(), picture.to_dot());
    assert!(svg.contains(">a&#34;]&#60;b&#62;&#38;lt;\\N���<") && !svg.contains("<op>"), "{svg}");
    assert!(dot.contains(r#"label="a\"]<b>&amp;lt;\\N���\noutput · <op>""#), "{dot}");
}

#[test]
fn no_box_meets_another_or_a_line() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let count = random.usize(2..25);
        let boxes: Vec<_> =
            (0..count).map(|_| Extent { width: 2 * random.i32(24..150), height: random.i32(23..60) }).collect();
        let link = |_| {
            let (from, look) = (random.usize(..count), random.usize(..2));
            Link { from, to: (from + random.usize(1..count)) % count, look, label_width: 50 * look as i32 }
        };
        let links: Vec<_> = (0..count * 3 / 2).map(link).collect();
        let layout = Layout::new(&boxes, &links);
        let spans = |number: usize| {
            let (corner, extent) = (layout.corners[number], boxes[number]);
            (corner.x..corner.x + extent.width, corner.y..corner.y + extent.height)
        };
        let meet = |a: &std::ops::Range<i32>, b: &std::ops::Range<i32>| a.start < b.end && b.start < a.end;
        let is_free =
            |xs, ys, own| (0..count).all(|it| Some(it) == own || !meet(&spans(it).0, &xs) || !meet(&spans(it).1, &ys));
        for number in 0..count {
            let (xs, ys) = spans(number);
            assert!(xs.start >= 0 && xs.end <= layout.extent.width && ys.end <= layout.extent.height);
            assert!(is_free(xs, ys, Some(number)));
        }
        for (link, route) in links.iter().zip(&layout.routes) {
            for (number, end) in [(link.from, route.points[0]), (link.to, route.points[route.points.len() - 1])] {
                let (xs, ys) = spans(number);
                assert!(xs.contains(&end.x) && [ys.start, ys.end].contains(&end.y));
            }
            for pair in route.points.windows(2).filter(|pair| pair[0] != pair[1]) {
                let (a, b) = (pair[0], pair[1]);
                assert!(is_free(a.x.min(b.x)..a.x.max(b.x) + 1, a.y.min(b.y)..a.y.max(b.y), None));
            }
            assert!(route.label.is_none_or(|at| is_free(at.x..at.x + link.label_width, at.y - 5..at.y + 5, None)));
        }
    }
}
