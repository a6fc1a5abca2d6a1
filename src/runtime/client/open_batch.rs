//! Collects the gets and writes that a user submits between two waits into batches.

use rpstar_protocol::{Input, Operation, Protocol, RequestId};

/// A batch is full once its keys and values have this size.
const MAX_BATCH_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct OpenBatch {
    /// `None` if the batch is empty.
    pub id: Option<RequestId>,
    operations: Vec<Operation>,
    byte_count: usize,
}

impl OpenBatch {
    /// Returns whether the batch is now full.
    #[inline]
    pub fn push<P: Protocol>(&mut self, id: RequestId, operation: Operation) -> bool {
        self.id.get_or_insert(id);
        let value = if let Operation::Write(write) = &operation { write.value() } else { None };
        self.byte_count += operation.key().map_or(0, |key| key.bytes().len()) + value.map_or(0, |it| it.bytes().len());
        self.operations.push(operation);
        self.operations.len() == P::MAX_BATCH_LEN || self.byte_count >= MAX_BATCH_BYTES
    }

    /// Empties the batch, and returns the input that starts its requests.
    pub fn take_input<P: Protocol>(&mut self) -> Option<Input<P>> {
        let id = self.id.take()?;
        self.byte_count = 0;
        Some(match self.operations.len() {
            1 => Input::Request(id, self.operations.pop()?),
            len => Input::Batch(id, std::mem::replace(&mut self.operations, Vec::with_capacity(len))),
        })
    }
}
