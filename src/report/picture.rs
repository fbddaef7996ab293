//! A graph as a picture that a person can read.
//!
//! `region` chooses the nodes, `fold` and `runs` group them, `diagram` makes boxes and arrows of the groups, and
//! `svg` writes those where `layout` puts them. `dot` leaves the layout to Graphviz.

mod arrows;
mod diagram;
mod dot;
mod fold;
mod labels;
mod layout;
mod region;
mod runs;
mod svg;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::path::Path;

use self::diagram::Diagram;
use self::region::Region;
use super::Summary;
use super::inventory::Inventory;
use crate::graph::Graph;
use crate::{Error, Result, io};

const BOXES: RangeInclusive<usize> = 10..=500;

/// Which part of a graph a [`Picture`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Focus {
    /// All of it.
    #[default]
    Whole,
    /// One name scope or function, and what it is connected to. The end of a scope's name will do, from after any
    /// slash. With a final `*`, it is all names that start so.
    Scope(String),
    /// The nodes up to three edges before and after this one.
    Around(String),
}

/// What a [`Picture`] shows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PictureOptions {
    /// The part of the graph.
    pub focus: Focus,
    /// About how many boxes there may be, from 10 to 500. The default is 50.
    pub most_boxes: usize,
}

impl Default for PictureOptions {
    fn default() -> Self {
        Self { focus: Focus::Whole, most_boxes: 50 }
    }
}

/// A graph, folded by name scope into a few dozen boxes, with shapes on the arrows between them.
#[derive(Debug, Clone)]
pub struct Picture(Diagram);

impl Picture {
    /// Draws a graph, sound or broken, without reading its weights. Fails if the options name nothing in it.
    pub fn new(graph: &Graph, options: &PictureOptions) -> Result<Self> {
        Self::with_summary(graph, &Summary::new(graph)?, options)
    }

    /// Like [`Self::new`], for who has the graph's summary already.
    pub(crate) fn with_summary(graph: &Graph, summary: &Summary, options: &PictureOptions) -> Result<Self> {
        Self::of_inventory(&Inventory::new(graph, summary)?, options)
    }

    pub(super) fn of_inventory(inventory: &Inventory, options: &PictureOptions) -> Result<Self> {
        let PictureOptions { focus, most_boxes } = options;
        if !BOXES.contains(most_boxes) {
            let (least, most) = BOXES.into_inner();
            return Err(Error::Usage(format!("a picture has room for {least} to {most} boxes, not {most_boxes}")));
        }
        Ok(Self(Diagram::new(&Region::new(inventory, focus, *most_boxes)?, *most_boxes)))
    }

    /// One `<svg>` element with no script, link or id, for a file, a notebook or a page.
    pub fn to_svg(&self) -> String {
        svg::write(&self.0, svg::Place::OnItsOwn)
    }

    pub(super) fn to_svg_in_page(&self) -> String {
        svg::write(&self.0, svg::Place::InPage)
    }

    /// The same boxes and arrows in Graphviz's language.
    pub fn to_dot(&self) -> String {
        dot::Dot(&self.0).to_string()
    }

    /// Writes the picture, whole or not at all: as DOT if the name ends in `.dot` or `.gv`, and as SVG if it ends in
    /// `.svg`.
    pub fn save(&self, path: &Path) -> Result<()> {
        let text = writer(path)?(self);
        io::save::atomically(path, Some(text.len()), |out| out.write_all(text.as_bytes()))
    }

    /// Fails as [`Self::save`] would for a bad name or place, before any work is spent.
    pub(crate) fn check_path(path: &Path) -> Result<()> {
        writer(path)?;
        io::save::check_writable(path)
    }
}

fn writer(path: &Path) -> Result<fn(&Picture) -> String> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "svg" => Ok(Picture::to_svg),
        "dot" | "gv" => Ok(Picture::to_dot),
        _ => Err(Error::Usage(format!("{}: a picture's name ends in `.svg` or `.dot`", path.display()))),
    }
}
