//! Partitions are equal ranges of conversation ids, so an index on the id also serves each partition.

use std::ops::RangeInclusive;

use im_proto::{ConversationId, FileId, UserId};

pub(crate) fn of_conversation(id: ConversationId, partitions: usize) -> usize {
    usize::from(id.0[0]) * partitions / 256
}

pub(crate) fn of_file(id: FileId, partitions: usize) -> usize {
    of_conversation(ConversationId(id.0), partitions)
}

pub(crate) fn of_user(user: &UserId, partitions: usize) -> usize {
    of_conversation(ConversationId::direct(user, user), partitions)
}

/// The ids in a partition, as numbers.
pub(crate) fn range(partition: usize, partitions: usize) -> RangeInclusive<u128> {
    let start = |partition: usize| ((256 * partition).div_ceil(partitions) as u128) << 120;
    // The start after the last partition is 2^128, which the shift leaves as 0.
    start(partition)..=start(partition + 1).wrapping_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_is_in_the_range_of_its_partition_and_no_other() {
        for partitions in [1, 2, 3, 4, 7, 64] {
            for (first_byte, rest) in (0..=255).flat_map(|byte| [(byte, 0), (byte, 255)]) {
                let mut id = ConversationId([rest; 16]);
                id.0[0] = first_byte;
                let holders = (0..partitions).filter(|&p| range(p, partitions).contains(&u128::from_be_bytes(id.0)));
                assert_eq!(holders.collect::<Vec<_>>(), [of_conversation(id, partitions)]);
            }
        }
    }
}
