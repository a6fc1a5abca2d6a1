//! The states at the depth bound, each as the path to it without the prefix that it shares with the one before.

use crate::storage::depth_table::DepthTable;

/// The index of an initial state, and then that of each action.
pub type ActionPath = Vec<u32>;

/// The unit of work of a thread.
const BLOCK_LEN: usize = 64;

/// A few states. The first has its whole path.
#[derive(Default)]
pub struct Block {
    /// Each state's key in the visited set.
    keys: Vec<u64>,
    /// For each state, as variable-length integers: the length of the shared prefix, and the rest of its path.
    paths: Vec<u8>,
}

/// Encodes paths of one length.
#[derive(Default)]
pub struct FrontierWriter {
    blocks: Vec<Block>,
    open_block: Block,
    last_path: ActionPath,
}

pub fn count_shared(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(first, second)| first == second).count()
}

impl FrontierWriter {
    /// Appends the state that the action at `action_index` leads to from the end of `parent_path`.
    pub fn push(&mut self, key: u64, parent_path: &[u32], action_index: u32) {
        let shared_len = count_shared(&self.last_path, parent_path);
        self.last_path.truncate(shared_len);
        self.last_path.extend(parent_path[shared_len..].iter().chain([&action_index]));
        for number in [&(shared_len as u32)].into_iter().chain(&self.last_path[shared_len..]) {
            postcard::to_io(number, &mut self.open_block.paths).expect("a `Vec` accepts every write");
        }
        self.open_block.keys.push(key);
        if self.open_block.keys.len() == BLOCK_LEN {
            self.close_block();
        }
    }

    /// The copy has no spare capacity.
    fn close_block(&mut self) {
        let Block { keys, paths } = &mut self.open_block;
        self.blocks.push(Block { keys: keys.clone(), paths: paths.clone() });
        keys.clear();
        paths.clear();
        self.last_path.clear();
    }

    pub fn take_blocks(&mut self) -> Vec<Block> {
        self.close_block();
        std::mem::take(&mut self.blocks)
    }
}

#[derive(Default)]
pub struct BlockReader {
    block: Block,
    state_index: usize,
    offset: usize,
    /// The path of the state that was read last.
    pub path: ActionPath,
}

impl BlockReader {
    pub fn open(&mut self, block: Block, table: &DepthTable) {
        block.keys.iter().for_each(|&key| table.prefetch(key));
        self.block = block;
        self.state_index = 0;
        self.offset = 0;
    }

    /// Returns the key of the next state, whose path has `depth` actions.
    pub fn read_state(&mut self, depth: usize) -> Option<u64> {
        let key = *self.block.keys.get(self.state_index)?;
        self.state_index += 1;
        let shared_len = self.read_number();
        self.path.truncate(shared_len as usize);
        while self.path.len() <= depth {
            let index = self.read_number();
            self.path.push(index);
        }
        Some(key)
    }

    fn read_number(&mut self) -> u32 {
        let decoded = postcard::take_from_bytes(&self.block.paths[self.offset..]);
        let (number, rest) = decoded.expect("`FrontierWriter` wrote a number here");
        self.offset = self.block.paths.len() - rest.len();
        number
    }
}
