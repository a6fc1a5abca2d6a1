//! A saved trace, replayed on a model: its verdict, its diagram, and the Explorer on it.

use super::Explorer;
use super::diagram::{AsDebug, Diagram, Presenter};
use super::site::Site;
use crate::api::builder::Search;
use crate::report::Tail;
use crate::space::prepared::Searchable;
use crate::trace::inspector::Run;
use crate::trace::saved::{Trace, TraceError};
use stateright::Model;
use std::convert::Infallible;
use std::fmt::Debug;
use std::io::{self, Write};

/// The result of [`Search::replay`].
pub struct Replay<M: Model> {
    search: Search<M>,
    run: Run<M>,
    tail: Tail,
    violated_properties: Vec<&'static str>,
}

impl<M: Searchable<State: Debug, Action: Debug>> Search<M> {
    /// Takes the steps of `trace` on this search's model, and evaluates its properties on them.
    pub fn replay(self, trace: &Trace) -> Result<Replay<M>, TraceError> {
        let inspector = self.inspector();
        let run = trace.replay(&inspector)?;
        let violated_properties = inspector.find_violated_properties(&run, trace.tail())?;
        Ok(Replay { search: self, run, tail: trace.tail(), violated_properties })
    }

    /// Searches, prints an address, and serves stateright's Explorer there, open on the first counterexample.
    /// It listens on loopback, and returns only on an error. Port 0 selects a free one.
    pub fn explore(self, port: u16) -> io::Result<Infallible> {
        let explorer = Explorer::bind(port)?;
        let site = Site::new(self, AsDebug);
        site.search();
        announce_and_serve(explorer, site)
    }
}

pub(crate) fn announce_and_serve(explorer: Explorer, site: Site) -> io::Result<Infallible> {
    writeln!(io::stdout(), "{}", explorer.url())?;
    Err(explorer.serve(site))
}

impl<M: Searchable<State: Debug, Action: Debug>> Replay<M> {
    /// The states and actions.
    pub fn run(&self) -> &Run<M> {
        &self.run
    }

    /// The properties that the run violates. It is empty once the model is fixed.
    pub fn violated_properties(&self) -> &[&'static str] {
        &self.violated_properties
    }

    /// A sequence diagram as a standalone SVG file. [`AsDebug`] is the presenter for any model.
    pub fn to_svg(&self, presenter: &dyn Presenter<M>) -> String {
        Diagram::of(&self.search.inspector(), presenter, &self.run, self.tail).to_svg(&presenter.title())
    }

    /// A site for an [`Explorer`] that opens on the run.
    pub fn into_site(self, presenter: impl Presenter<M>) -> Site {
        let site = Site::new(self.search, presenter);
        site.show(self.run.indices, self.tail);
        site
    }

    /// As [`Search::explore`], but it opens on the run, and does not search first.
    pub fn explore(self, port: u16) -> io::Result<Infallible> {
        announce_and_serve(Explorer::bind(port)?, self.into_site(AsDebug))
    }
}
