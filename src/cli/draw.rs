//! The flags that ask for a picture.

use std::path::{Path, PathBuf};

use super::{flags, progress};
use crate::graph::Graph;
use crate::report::{Focus, Picture, PictureOptions, Summary};
use crate::{Error, Result, io};

#[derive(clap::Args)]
#[command(rename_all = "snake_case", next_help_heading = "A picture")]
pub(super) struct DrawFlags {
    /// Also draw the graph, folded by name scope, into an `.svg` or a `.dot` file
    #[arg(long, value_name = "PATH", value_parser = flags::path(), conflicts_with = "find")]
    draw: Option<PathBuf>,
    /// Draw only this scope or function, opened
    #[arg(long, value_name = "SCOPE", requires = "draw")]
    draw_scope: Option<String>,
    /// Draw only the nodes before and after this one
    #[arg(long, value_name = "NODE", requires = "draw", conflicts_with = "draw_scope")]
    draw_around: Option<String>,
    /// About how many boxes there may be, from 10 to 500 [default: 50]
    #[arg(long, value_name = "COUNT", requires = "draw")]
    draw_boxes: Option<usize>,
}

impl DrawFlags {
    /// Fails now if the picture could not be written later, or would replace the graph.
    pub fn check(&self, in_graph: &Path) -> Result<()> {
        let Some(path) = &self.draw else { return Ok(()) };
        if io::save::would_replace(path, in_graph) {
            return Err(Error::Usage(format!("--draw would replace the graph {}; choose another", path.display())));
        }
        io::signals::clean_up_before_ending();
        Picture::check_path(path)
    }

    pub fn draw(&self, graph: &Graph, summary: &Summary) -> Result<()> {
        let Some(path) = &self.draw else { return Ok(()) };
        progress::doing("drawing");
        let focus = match (&self.draw_scope, &self.draw_around) {
            (Some(scope), _) => Focus::Scope(scope.clone()),
            (_, Some(node)) => Focus::Around(node.clone()),
            _ => Focus::Whole,
        };
        let most_boxes = self.draw_boxes.unwrap_or(PictureOptions::default().most_boxes);
        Picture::with_summary(graph, summary, &PictureOptions { focus, most_boxes })?.save(path)
    }
}
