//! Writes a diagram for Graphviz.

use std::fmt;

use super::arrows::Carries;
use super::diagram::{Block, Diagram, Kind};

pub(super) struct Dot<'a>(pub &'a Diagram);

impl fmt::Display for Dot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagram { heading, notes, boxes, arrows } = self.0;
        writeln!(f, "digraph {{")?;
        writeln!(f, "  graph [fontname=Helvetica, labelloc=t, ranksep=0.3, label={}]", lines(heading, notes))?;
        writeln!(f, "  node [fontname=Helvetica, fontsize=11, shape=box]")?;
        writeln!(f, "  edge [fontname=Helvetica, fontsize=9, color=\"#7c8798\", arrowsize=0.7]")?;
        for (number, block) in boxes.iter().enumerate() {
            let (label, tooltip) = (lines(&block.title, &block.details), quoted(&block.tooltip));
            writeln!(f, "  n{number} [label={label}, tooltip={tooltip}, {}]", look(block))?;
        }
        for arrow in arrows {
            let look = match arrow.carries {
                Carries::Data => format!("label={}", quoted(&format!(" {}", arrow.label))),
                Carries::Flag => "color=\"#c77700\"".into(),
                Carries::Control => "style=dashed".into(),
            };
            writeln!(f, "  n{} -> n{} [{look}]", arrow.from, arrow.to)?;
        }
        writeln!(f, "}}")
    }
}

fn look(block: &Block) -> String {
    let (style, fill) = match block.kind {
        Kind::Input => ("rounded,filled", "#d9f2e1"),
        Kind::Output => ("rounded,filled", "#d8e8ff"),
        Kind::Flag => ("rounded,filled", "#ffd699"),
        Kind::Node => ("filled", "#ffffff"),
        Kind::Folded => ("filled", "#eef1f5"),
        Kind::Outside => ("dashed", "#ffffff"),
    };
    let border = if block.is_controlled { "#c77700" } else { "#7c8798" };
    let width = 1 + u8::from(block.is_controlled) + 2 * u8::from(block.is_centre);
    format!("style=\"{style}\", fillcolor=\"{fill}\", color=\"{border}\", penwidth={width}")
}

fn lines(first: &str, others: &[String]) -> String {
    quoted(&[&[first.to_owned()], others].concat().join("\n"))
}

/// Graphviz also reads escapes such as `\N`, and HTML's entities, within quotes.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n"))
}
