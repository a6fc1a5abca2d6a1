//! stateright's properties are plain function pointers. This module maps closures to such pointers by index.

use super::proposition::MAX_CONDITIONS;
use stateright::Model;

/// A model that keeps a list of conditions.
pub trait IndexedConditions: Model {
    fn holds(&self, index: usize, state: &Self::State) -> bool;
}

type Pointer<M> = fn(&M, &<M as Model>::State) -> bool;

/// The function that evaluates the model's condition at `index`, which is below [`MAX_CONDITIONS`].
pub fn get_condition<M: IndexedConditions>(index: usize) -> Pointer<M> {
    macro_rules! pointers {
        ($($index:literal)*) => { [$(|model, state| model.holds($index, state)),*] };
    }
    let pointers: [Pointer<M>; MAX_CONDITIONS] = pointers!(
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
        32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62
    );
    pointers[index]
}
