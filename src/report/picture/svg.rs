//! Lays a diagram out and writes it as SVG. The type is monospaced, since no font's widths are at hand.

use askama::Template;

use super::arrows::Carries;
use super::diagram::{Block, Diagram, Kind};
use super::layout::{Extent, Layout, Link, Point};
use crate::support::IndexSet;

/// The sizes of type in `picture.css`.
const TITLE_SIZE: i32 = 12;
const SMALL_SIZE: i32 = 10;
const LINE_HEIGHT: i32 = 13;
const MARGIN: i32 = 10;
const NARROWEST: i32 = 340;

#[derive(PartialEq)]
pub(super) enum Place {
    OnItsOwn,
    /// HTML needs no namespace, and the report is free of addresses.
    InPage,
}

#[derive(Template)]
#[template(path = "picture.svg", escape = "html")]
struct Svg<'a> {
    place: Place,
    extent: Extent,
    heading: &'a str,
    notes: Vec<Text>,
    keys: Vec<Key>,
    /// Where the layout's origin is.
    origin: Point,
    boxes: Vec<PlacedBox<'a>>,
    arrows: Vec<PlacedArrow>,
}

struct Text {
    at: Point,
    text: String,
}

/// An entry of the legend.
struct Key {
    class: &'static str,
    label: Text,
}

struct PlacedBox<'a> {
    block: &'a Block,
    class: String,
    corner: Point,
    extent: Extent,
    title: Point,
    details: Vec<Text>,
}

struct PlacedArrow {
    class: &'static str,
    line: String,
    head: String,
    label: Option<Text>,
}

pub(super) fn write(diagram: &Diagram, place: Place) -> String {
    let extents: Vec<_> = diagram.boxes.iter().map(box_extent).collect();
    let mut looks = IndexSet::default();
    let links = diagram.arrows.iter().map(|arrow| Link {
        from: arrow.from,
        to: arrow.to,
        look: looks.insert_full((arrow.carries, &arrow.label)).0,
        label_width: text_width(&arrow.label, SMALL_SIZE),
    });
    let layout = Layout::new(&extents, &links.collect::<Vec<_>>());
    let width = layout.extent.width.max(text_width(&diagram.heading, TITLE_SIZE)).max(NARROWEST);

    let mut y = MARGIN + TITLE_SIZE;
    let mut notes = Vec::new();
    for text in diagram.notes.iter().flat_map(|note| wrap(note, width)) {
        y += LINE_HEIGHT + 2;
        notes.push(Text { at: Point { x: MARGIN, y }, text });
    }
    let keys = legend(diagram, width, y);
    let origin =
        Point { x: MARGIN + (width - layout.extent.width) / 2, y: keys.last().map_or(y, |it| it.label.at.y) + 6 };

    let boxes = diagram.boxes.iter().zip(extents).zip(layout.corners);
    let arrows = diagram.arrows.iter().zip(layout.routes).map(|(arrow, route)| PlacedArrow {
        class: match arrow.carries {
            Carries::Data => "gt-data",
            Carries::Flag => "gt-decides",
            Carries::Control => "gt-control",
        },
        line: line(&route.points),
        head: head(&route.points),
        label: route.label.map(|Point { x, y }| Text { at: Point { x, y: y + 4 }, text: arrow.label.clone() }),
    });
    let svg = Svg {
        place,
        extent: Extent { width: width + 2 * MARGIN, height: origin.y + layout.extent.height + MARGIN },
        heading: &diagram.heading,
        notes,
        keys,
        origin,
        boxes: boxes.map(|((block, extent), corner)| PlacedBox::new(block, extent, corner)).collect(),
        arrows: arrows.collect(),
    };
    format!("{svg}\n")
}

impl<'a> PlacedBox<'a> {
    fn new(block: &'a Block, extent: Extent, corner: Point) -> Self {
        let title = Point { x: corner.x + extent.width / 2, y: corner.y + 16 };
        let detail = |(text, line): (&String, i32)| Text {
            at: Point { y: title.y + line * LINE_HEIGHT, ..title },
            text: text.clone(),
        };
        let marks = [(block.is_controlled, " gt-controlled"), (block.is_centre, " gt-centre")];
        let marks: String = marks.into_iter().filter(|(is_on, _)| *is_on).map(|(_, class)| class).collect();
        let details = block.details.iter().zip(1..).map(detail).collect();
        Self { block, class: format!("{}{marks}", class(block.kind)), corner, extent, title, details }
    }
}

fn class(kind: Kind) -> &'static str {
    match kind {
        Kind::Input => "gt-input",
        Kind::Output => "gt-output",
        Kind::Flag => "gt-flag",
        Kind::Node => "gt-node",
        Kind::Folded => "gt-folded",
        Kind::Outside => "gt-outside",
    }
}

/// The keys that this picture needs, in lines below `y`.
fn legend(diagram: &Diagram, width: i32, y: i32) -> Vec<Key> {
    let has = |kind| diagram.boxes.iter().any(|block| block.kind == kind);
    let kinds = [(Kind::Input, "input"), (Kind::Output, "output"), (Kind::Folded, "folded"), (Kind::Flag, "flag")];
    let mut entries: Vec<_> =
        kinds.into_iter().filter(|it| has(it.0)).map(|(kind, text)| (class(kind), text)).collect();
    if diagram.boxes.iter().any(|block| block.is_controlled) {
        entries.push(("gt-node gt-controlled", "a flag decides what runs here"));
    }
    let (mut keys, mut x, mut y) = (Vec::new(), MARGIN, y + LINE_HEIGHT + 5);
    for (class, text) in entries {
        let length = 14 + text_width(text, SMALL_SIZE);
        if x + length > MARGIN + width {
            (x, y) = (MARGIN, y + LINE_HEIGHT + 3);
        }
        keys.push(Key { class, label: Text { at: Point { x: x + 14, y }, text: text.into() } });
        x += length + 12;
    }
    keys
}

fn box_extent(block: &Block) -> Extent {
    let details = block.details.iter().map(|line| text_width(line, SMALL_SIZE));
    let width = details.fold(text_width(&block.title, TITLE_SIZE), i32::max).max(30) + 18;
    Extent { width: width + width % 2, height: 23 + LINE_HEIGHT * block.details.len() as i32 }
}

/// Monospaced letters are at most 0.61 of their size wide. From Hangul's on, many take two places.
fn text_width(text: &str, size: i32) -> i32 {
    let is_wide = |letter: char| letter >= '\u{1100}' && !"…⋯".contains(letter);
    text.chars().map(|letter| if is_wide(letter) { 2 } else { 1 }).sum::<i32>() * size * 61 / 100
}

/// Breaks at a blank or after a slash, where there is one.
fn wrap(text: &str, width: i32) -> Vec<String> {
    let fits = |line: &str, more: &str| text_width(line, SMALL_SIZE) + text_width(more, SMALL_SIZE) <= width;
    let (mut lines, mut line) = (Vec::new(), String::new());
    for word in text.split_inclusive([' ', '/']) {
        let pieces = if fits("", word) { vec![word] } else { word.split_inclusive(|_| true).collect() };
        for piece in pieces {
            if !fits(&line, piece) {
                lines.push(std::mem::take(&mut line));
            }
            line.push_str(piece);
        }
    }
    lines.push(line);
    lines
}

fn line(points: &[Point]) -> String {
    let mut path = format!("M{} {}", points[0].x, points[0].y);
    for (index, pair) in points.windows(2).enumerate() {
        let (from, to) = (pair[0], pair[1]);
        if from.x != to.x {
            let middle = from.y.midpoint(to.y);
            path += &format!("C{} {middle} {} {middle} {} {}", from.x, to.x, to.x, to.y);
        } else if points.get(index + 2).is_none_or(|next| next.x != to.x) {
            path += &format!("V{}", to.y);
        }
    }
    path
}

fn head(points: &[Point]) -> String {
    let (start, tip) = (points[0], points[points.len() - 1]);
    let length = if tip.y > start.y { -6 } else { 6 };
    format!("M{} {}l-3.5 {length}h7z", tip.x, tip.y)
}
