//! The slot index of each component of an actor system's state.

/// The slot indices of a system with `actors` actors.
#[derive(Clone, Copy)]
pub struct Slots {
    pub actors: usize,
}

impl Slots {
    pub fn local(self, actor: usize) -> usize {
        actor
    }

    /// The inbox after the last actor's holds the messages to nonexistent actors.
    pub fn inbox(self, recipient: usize) -> usize {
        self.actors + recipient
    }

    pub fn inboxes(self) -> std::ops::Range<usize> {
        self.inbox(0)..self.history()
    }

    pub fn history(self) -> usize {
        2 * self.actors + 1
    }

    pub fn environment(self) -> usize {
        2 * self.actors + 2
    }
}
