//! A wide fan-out: transfers between any two accounts, about 50 from each state.

use stateright::{Model, Property};

const ACCOUNT_COUNT: usize = 6;
const TOTAL: u32 = 55;
const AMOUNTS: [u32; 2] = [1, 5];

#[derive(Clone, Copy)]
pub struct Bank;

#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    from: usize,
    to: usize,
    amount: u32,
}

impl Model for Bank {
    type State = Vec<u32>;
    type Action = Transfer;

    fn init_states(&self) -> Vec<Vec<u32>> {
        vec![Vec::from_iter((0..ACCOUNT_COUNT).map(|index| if index == 0 { TOTAL } else { 0 }))]
    }

    fn actions(&self, balances: &Vec<u32>, actions: &mut Vec<Transfer>) {
        for (from, &balance) in balances.iter().enumerate() {
            for amount in AMOUNTS.into_iter().filter(|&amount| amount <= balance) {
                actions.extend((0..ACCOUNT_COUNT).filter(|&to| to != from).map(|to| Transfer { from, to, amount }));
            }
        }
    }

    fn next_state(&self, balances: &Vec<u32>, Transfer { from, to, amount }: Transfer) -> Option<Vec<u32>> {
        let mut next = balances.clone();
        next[from] -= amount;
        next[to] += amount;
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("money is conserved", |_, balances: &Vec<u32>| balances.iter().sum::<u32>() == TOTAL)]
    }
}

impl super::Benchmark for Bank {
    fn is_goal(&self, balances: &Vec<u32>) -> bool {
        balances[0] < TOTAL
    }
}
