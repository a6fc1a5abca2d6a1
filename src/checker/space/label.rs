//! The labels of steps.

use serde::{Deserialize, Serialize};

/// A step's action index, with flags that the search reads on every step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label(pub u32);

impl Label {
    const IGNORED: u32 = 1 << 31;
    const BINDING: u32 = 1 << 30;
    const FINAL: u32 = 1 << 29;
    const RECORDED: u32 = 1 << 28;

    /// `ignored`: the step only consumes a message. `binding`: no fair run stays for ever in the step's source
    /// state.
    pub fn new(action: usize, ignored: bool, binding: bool) -> Self {
        assert!(action < Self::RECORDED as usize, "too many distinct actions");
        Self(action as u32 | (u32::from(ignored) * Self::IGNORED) | (u32::from(binding) * Self::BINDING))
    }

    /// Marks a step that stays enabled until it is taken, and is irreversible.
    pub fn with_final(self) -> Self {
        Self(self.0 | Self::FINAL)
    }

    /// No fair run stays in a strongly connected component that contains the step's source state.
    pub fn forces_leaving(self) -> bool {
        self.is_binding() && self.0 & Self::FINAL != 0
    }

    /// Marks a step that passes events to the history, if `is_recorded`.
    pub fn with_recorded(self, is_recorded: bool) -> Self {
        Self(self.0 | (u32::from(is_recorded) * Self::RECORDED))
    }

    pub fn is_recorded(self) -> bool {
        self.0 & Self::RECORDED != 0
    }

    pub fn action(self) -> usize {
        (self.0 % Self::RECORDED) as usize
    }

    pub fn is_ignored(self) -> bool {
        self.0 & Self::IGNORED != 0
    }

    pub fn is_binding(self) -> bool {
        self.0 & Self::BINDING != 0
    }
}
